"""The entry point for ``monailabel start_server --app apps/renal``."""

import atexit
import logging
import uuid
from pathlib import Path
from typing import Any

from monailabel.interfaces.app import MONAILabelApp

import renal
from renal import api
from renal.scans import identified
from renal.server.app import create_app
from renal.server.guard import LOCAL_USER
from renal.server.inputs import AUTO
from renal.server.memory import share_heaps
from renal.server.routes import batch, info, training, worklist
from renal.server.site import Site
from renal.settings import Settings
from renal.store.records import DRAFT
from renal_core.formats.volumes import label_suffix, only_source, write_volume
from renal_core.own_models import any_model


class RenalApp(MONAILabelApp):  # type: ignore[misc]
    """Answers MONAI Label's protocol with our own routes, in place of the stock ones.

    The stock routes block on inference, take paths from clients and are open to any site, and
    that cannot be mended from within the tasks that they call. The methods for Python callers do
    what our routes do. No request reaches them, so they may take paths.
    """

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        share_heaps()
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

    def info(self) -> dict[str, Any]:
        return info.info(self._synced(), LOCAL_USER)

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        """``image`` is an id or a path. The reply's ``file`` lasts until the app next starts."""
        name, image, tag = request.get("model", AUTO), request["image"], request.get("label_tag")
        site, model = self._synced(), None if name == AUTO else any_model(name)
        stored = None if Path(image).is_file() else site.store.scan(image)
        scan = site.store.read_scan(stored) if stored else only_source(Path(image)).read()
        scan = identified(scan, model, site.store.scale)
        drafter = site.drafter(model or site.drafting(scan.modality))
        if stored and request.get("save_label"):
            result = site.drafts.make(stored, drafter, tag or DRAFT)
        else:
            result = api.result_of(drafter(scan), drafter)
            result = result.of(site.person(stored)) if stored else result
        path = site.workspace.folder("tmp") / f"{uuid.uuid4().hex}{label_suffix(result.label)}"
        write_volume(result.label, path)
        params = result.measurements | {"label_names": drafter.model.labels}
        return {"label": str(path), "tag": tag or DRAFT, "file": str(path), "params": params}

    def batch_infer(self, request: dict[str, Any], datastore: Any = None) -> Any:
        model, images = request.get("model", AUTO), request.get("images", "all")
        return batch.start(
            self._synced(), LOCAL_USER, model, images, True, batch.BatchParams(**request)
        )

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        strategy = request.get("strategy") or info.OHIF_STRATEGY
        return worklist.next_case(self._synced(), LOCAL_USER, strategy, worklist.Wish(**request))

    def scoring(self, request: dict[str, Any], datastore: Any = None) -> Any:
        return self._synced().score(wait=True)

    def train(self, request: dict[str, Any]) -> Any:
        params = training.TrainParams(**request)
        return training.train(self._synced(), LOCAL_USER, request["model"], params, run_sync=True)

    def _synced(self) -> Site:
        """Without a server, nothing else takes in what is new."""
        self.site.store.sync()
        return self.site
