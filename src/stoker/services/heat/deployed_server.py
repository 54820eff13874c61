"""A server that Stoker has not made, and only deploys software to."""

from stoker.drivers.hot_type import FromStack, ResourceType, with_name
from stoker.drivers.records import Record
from stoker.schema.properties import Prop, Unsupported, mapping, one_of
from stoker.services.heat.software import collector

_TRANSPORTS = ("POLL_SERVER_CFN", "POLL_SERVER_HEAT", "POLL_TEMP_URL", "ZAQAR_MESSAGE")


class DeployedServer(Record):
    name = "deployed server"
    hot_types = (
        ResourceType(
            "OS::Heat::DeployedServer",
            {
                "name": Prop(doc="Its name."),
                "metadata": Prop(mapping, doc="Keys and values, for other resources to read."),
                "software_config_transport": one_of(
                    *_TRANSPORTS, doc="Whichever is given, its agent polls one signed URL."
                ),
                "deployment_swift_data": Unsupported("its agent polls Stoker, and not Swift"),
            },
            {"name": "name", "os_collect_config": FromStack(collector)},
            with_name,
            needs_signals=True,
            doc="Stands for a machine that exists already, so that deployments can name it.",
            example={},
            attribute_docs={"os_collect_config": "The settings for the machine's agent."},
        ),
    )
