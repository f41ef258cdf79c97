"""What has been learnt about each series or subfolder, so that a restart need not ask again."""

import json
from collections.abc import Mapping
from typing import Any

from renal.store.workspace import Workspace

type Facts = dict[str, Any]


class Catalog:
    """JSON objects by key. All of it can be found again in the folder or archive."""

    def __init__(self, workspace: Workspace, kind: str) -> None:
        self._workspace, self._kind = workspace, kind

    def get(self, key: str) -> Facts:
        """Empty if there are none."""
        query = "SELECT facts FROM catalog WHERE kind = ? AND key = ?"
        rows = self._workspace.rows(query, self._kind, key)
        return dict(json.loads(rows[0][0])) if rows else {}

    def everything(self) -> dict[str, Facts]:
        query = "SELECT json_group_object(key, json(facts)) FROM catalog WHERE kind = ?"
        return dict(json.loads(self._workspace.rows(query, self._kind)[0][0]))

    def update(self, changes: Mapping[str, Facts | None]) -> None:
        """None removes a key."""
        if not changes:
            return
        rows = self._workspace.rows
        with self._workspace.transaction():
            for key, facts in changes.items():
                rows("DELETE FROM catalog WHERE kind = ? AND key = ?", self._kind, key)
                if facts is not None:
                    insert = "INSERT INTO catalog (kind, key, facts) VALUES (?, ?, ?)"
                    rows(insert, self._kind, key, json.dumps(facts))

    def state(self) -> tuple[int, ...]:
        """Differs after any change, by any process."""
        query = "SELECT max(serial), count(*) FROM catalog WHERE kind = ?"
        return tuple(self._workspace.rows(query, self._kind)[0])
