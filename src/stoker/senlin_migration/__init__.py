"""Takes over a real Senlin's clusters: their specs, and the objects that Senlin has made."""
