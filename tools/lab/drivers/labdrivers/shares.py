"""A share back end with no file servers, whose faults are set through share metadata."""

from manila import context, db, exception
from manila.tests.share.drivers import dummy

from labdrivers.faults import fails


class Shares(dummy.DummyDriver):
    def _perform(self, step, instance):
        metadata = db.share_metadata_get(context.get_admin_context(), instance["share_id"])
        if fails(step, instance["share_id"], metadata):
            raise exception.ShareBackendException(msg=f"back end failed to {step}")

    def create_share(self, context, share, share_server=None):
        self._perform("create", share)
        return super().create_share(context, share, share_server)

    def delete_share(self, context, share, share_server=None):
        self._perform("delete", share)
        super().delete_share(context, share, share_server)
