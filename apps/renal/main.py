"""The entry point for ``monailabel start_server --app apps/renal``."""

from __future__ import annotations

import atexit
import logging
from typing import Any

from monailabel.interfaces.app import MONAILabelApp

import renal
from renal.server.app import create_app
from renal.server.site import Site
from renal.settings import Settings


class RenalApp(MONAILabelApp):  # type: ignore[misc]
    """Answers MONAI Label's protocol with our own routes, in place of the stock ones.

    The stock routes block on inference, take paths from clients and are open to any site, and
    that cannot be mended from within the tasks that they call.
    """

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        known = {name: value for name, value in conf.items() if name in Settings.model_fields}
        for name in conf.keys() - known.keys():
            logging.getLogger(__name__).warning("Ignoring the unknown setting %r", name)
        self.site = Site(Settings.given(**known | {"studies": studies}))
        super().__init__(app_dir, studies, conf, name="Renal", version=renal.__version__)

    def init_datastore(self) -> Any:
        return self.site.store

    def _load_sessions(self, load: bool = False) -> Any:
        return self.site.sessions

    def on_init_complete(self) -> None:
        from monailabel.app import app

        self.site.start()
        atexit.register(self.site.stop)
        app.middleware_stack = create_app(self.site)
