"""The engines whose runs a graph in this process may carry on, though none of its nodes binds one."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from sciborg_graph._loop.engine import Engine

_webhooks: WeakKeyDictionary[Engine, str | None] = WeakKeyDictionary()


def add(engine: Engine, webhook: str | None) -> None:
    from sciborg_graph._loop.bound.invocations import following

    following()
    _webhooks[engine] = webhook


def remove(engine: Engine) -> None:
    _webhooks.pop(engine, None)


def in_use() -> list[Engine]:
    """Those that have a ledger, so that asking makes none."""
    stores = ((engine, engine.store) for engine in list(_webhooks))
    return [e for e, store in stores if store.is_shared or (store.home / "ledger.sqlite").exists()]


def webhook_of(engine: Engine) -> str | None:
    return _webhooks.get(engine)
