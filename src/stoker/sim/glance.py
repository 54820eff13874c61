"""Images, to be looked up and no more."""

from typing import TYPE_CHECKING

from stoker.sim.api import Reply, Request, Service, matching, route

if TYPE_CHECKING:
    from stoker.sim.cloud import SimulatedCloud


class Glance(Service):
    name, catalog_type, version = "glance", "image", "/v2"

    def __init__(self, cloud: "SimulatedCloud") -> None:
        super().__init__(cloud)
        made = [cloud.new_object(cloud.admin, {"name": name}) for name in ("cirros", "ubuntu")]
        self.images = {image["id"]: image for image in made}

    @route("GET", "/images")
    def index(self, request: Request) -> Reply:
        return 200, {"images": matching(request, self.images.values())}

    @route("GET", "/images/*")
    def show(self, request: Request, image_id: str) -> Reply:
        if image_id not in self.images:
            return 404, {"message": f"No image found with ID {image_id}", "code": "404 Not Found"}
        return 200, self.images[image_id]
