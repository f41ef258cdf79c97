"""The datastore for a command, which has no later chance to catch up."""

from renal.settings import Settings
from renal.store.datastore import Datastore, open_datastore
from renal_core.errors import UnavailableError


def synced_datastore(settings: Settings) -> Datastore:
    store = open_datastore(settings)
    store.sync()
    if store.problem:
        raise UnavailableError(store.problem)
    return store
