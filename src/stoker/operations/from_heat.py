"""What a user can ask about a real Heat's stacks: to tear one down, or to take one over."""

from stoker.heat_migration.adoption import Adoption, AdoptionRequest, adopt
from stoker.heat_migration.diagnosis import Diagnosis, diagnose
from stoker.heat_migration.rescue import rescue

__all__ = ["Adoption", "AdoptionRequest", "Diagnosis", "adopt", "diagnose", "rescue"]
