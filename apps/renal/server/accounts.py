"""Who may log in. Accounts and tokens are one file, which the server and commands share."""

import hashlib
import json
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Literal

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from filelock import FileLock
from pydantic import BaseModel

from renal_core.errors import ConflictError, NotFoundError, RenalError, UnavailableError
from renal_core.files import replacing

FORMAT_VERSION = 1

LOGIN_SECONDS = 12 * 3600
KEY_SECONDS = 90 * 24 * 3600
PASSWORD_LENGTHS = range(8, 1025)

#: Past this, an account's oldest login ends.
_MAX_LOGINS = 100
_NAME = re.compile(r"\w[\w.@-]{0,63}")

_hasher = PasswordHasher()
#: Each hash takes 64 MiB.
_hashing = threading.BoundedSemaphore(2)


class Role(IntEnum):
    """Each role may do all that the lower ones may."""

    annotator = 1
    reviewer = 2
    admin = 3


@dataclass(frozen=True)
class User:
    name: str
    role: Role


#: Whoever sits at the machine, while there are no accounts.
LOCAL_USER = User("local", Role.admin)

#: A login comes from a password. A key stands in the server's address, for Slicer's Reviewer.
Kind = Literal["login", "key"]


class _Token(BaseModel):
    sha256: str
    kind: Kind
    expires: float


class _Account(BaseModel):
    role: Literal["annotator", "reviewer", "admin"]
    argon2: str
    tokens: list[_Token] = []


class _File(BaseModel):
    format_version: int = FORMAT_VERSION
    accounts: dict[str, _Account]


class Roster:
    """The accounts at one moment. Asking it touches no disk."""

    def __init__(self, accounts: dict[str, _Account]) -> None:
        self.users = {name: User(name, Role[entry.role]) for name, entry in accounts.items()}
        self._tokens = {
            (token.sha256, token.kind): (self.users[name], token.expires)
            for name, entry in accounts.items()
            for token in entry.tokens
        }

    def holder(self, secret: str, kind: Kind) -> User | None:
        user, expires = self._tokens.get((_digest(secret), kind), (None, 0.0))
        return user if time.time() < expires else None


class Accounts:
    def __init__(self, workspace: Path) -> None:
        self.path = workspace / "accounts.json"

    def stamp(self) -> tuple[int, ...]:
        """Changes whenever the accounts do."""
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size

    def roster(self) -> Roster:
        return Roster(self._read())

    def add(self, name: str, role: Role, password: str) -> None:
        if not _NAME.fullmatch(name) or name == LOCAL_USER.name:
            raise RenalError(
                f"{name!r} cannot be a name: use up to 64 letters, digits and . @ _ -, "
                f"and not {LOCAL_USER.name!r}"
            )
        entry = _Account.model_validate({"role": role.name, "argon2": _hashed(password)})
        with self._editing() as accounts:
            if name in accounts:
                raise ConflictError(f"there is already an account named {name!r}")
            accounts[name] = entry

    def remove(self, name: str) -> None:
        with self._editing() as accounts:
            _named(accounts, name)
            del accounts[name]

    def set_password(self, name: str, password: str) -> None:
        """This ends the account's logins and its key."""
        argon2 = _hashed(password)
        with self._editing() as accounts:
            accounts[name] = _Account(role=_named(accounts, name).role, argon2=argon2)

    def set_role(self, name: str, role: Role) -> None:
        with self._editing() as accounts:
            accounts[name] = _named(accounts, name).model_copy(update={"role": role.name})

    def log_in(self, name: str, password: str) -> str | None:
        """A new token, if the password is right. An unknown name takes as long as a known one."""
        known = self._read().get(name)
        try:
            with _hashing:
                _hasher.verify(known.argon2 if known else _decoy(), _encoded(password))
        except VerificationError:
            return None
        with self._editing() as accounts:
            entry = accounts.get(name)
            if not known or not entry or entry.argon2 != known.argon2:
                return None
            return _issue(entry, "login", LOGIN_SECONDS, at_most=_MAX_LOGINS)

    def log_out(self, secret: str) -> None:
        with self._editing() as accounts:
            for entry in accounts.values():
                entry.tokens = [token for token in entry.tokens if token.sha256 != _digest(secret)]

    def new_key(self, name: str) -> str:
        """It replaces the account's last key."""
        with self._editing() as accounts:
            return _issue(_named(accounts, name), "key", KEY_SECONDS, at_most=1)

    def _read(self) -> dict[str, _Account]:
        """A file that cannot be read is an error, never an empty list, which would admit more."""
        try:
            content = json.loads(self.path.read_bytes())
            if content["format_version"] > FORMAT_VERSION:
                raise UnavailableError(f"{self.path.name} is of a newer format; upgrade Renal")
            return _File.model_validate(content).accounts
        except FileNotFoundError:
            return {}
        except (ValueError, KeyError, TypeError) as error:
            raise UnavailableError(
                f"the workspace's {self.path.name} is damaged; restore it, or delete it and add "
                "the accounts again"
            ) from error

    @contextmanager
    def _editing(self) -> Iterator[dict[str, _Account]]:
        with FileLock(self.path.with_suffix(".lock")):
            accounts = self._read()
            yield accounts
            with replacing(self.path, durable=True) as partial:
                partial.touch(0o600)
                partial.write_bytes(_File(accounts=accounts).model_dump_json(indent=1).encode())


def _named(accounts: dict[str, _Account], name: str) -> _Account:
    if name not in accounts:
        raise NotFoundError(f"there is no account named {name!r}")
    return accounts[name]


def _issue(entry: _Account, kind: Kind, seconds: int, *, at_most: int) -> str:
    secret, now = secrets.token_urlsafe(32), time.time()
    alike = [token for token in entry.tokens if token.kind == kind and token.expires > now]
    alike.append(_Token(sha256=_digest(secret), kind=kind, expires=now + seconds))
    entry.tokens = [token for token in entry.tokens if token.kind != kind] + alike[-at_most:]
    return secret


def _hashed(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        raise RenalError(
            f"a password needs {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters"
        )
    return _hasher.hash(_encoded(password))


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_bytes())


def _digest(secret: str) -> str:
    return hashlib.sha256(_encoded(secret)).hexdigest()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
