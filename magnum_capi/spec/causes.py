"""Refuses with every cause at once, since each failed create costs the tenant a delete."""

import difflib
import functools
from collections.abc import Callable, Iterable
from typing import TypeVar

from magnum_capi.errors import InvalidInput

MAX_CAUSES = 10

T = TypeVar("T")


class SeveralCauses(InvalidInput):
    def __init__(self, *causes: str) -> None:
        more = [f"{len(causes) - MAX_CAUSES} more causes follow once these are mended."]
        super().__init__(" ".join([*causes[:MAX_CAUSES], *more[: len(causes) > MAX_CAUSES]]))
        self.causes = causes


def check_all(*checks: Callable[[], T]) -> list[T]:
    """Gives their results. Checks may overlap: a cause that several of them meet is given once."""
    results, causes = [], list[str]()
    for check in checks:
        try:
            results.append(check())
        except InvalidInput as error:
            causes += _causes_of(error)
    refuse(causes)
    return results


def with_all_causes(work: Callable[[], T], *checks: Callable[[], object]) -> T:
    """The work's result. If it is refused, the checks find what it did not get to."""
    try:
        return work()
    except InvalidInput as error:
        check_all(functools.partial(refuse, _causes_of(error)), *checks)
        raise


def refuse(causes: Iterable[str]) -> None:
    if distinct := dict.fromkeys(causes):
        raise SeveralCauses(*distinct)


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that this one is a slip of the fingers away from."""
    folded = {each.lower(): each for each in known}
    matches = difflib.get_close_matches(word[:255].lower(), folded, n=1, cutoff=0.75)
    return folded[matches[0]] if matches else None


def in_any_case(word: str, known: Iterable[str]) -> str | None:
    """The one known word that this is. Horizon sends its additional labels in lower case."""
    matches = {each for each in known if each.casefold() == word.casefold()}
    return word if word in matches else matches.pop() if len(matches) == 1 else None


def _causes_of(error: InvalidInput) -> tuple[str, ...]:
    return error.causes if isinstance(error, SeveralCauses) else (error.tenant_text,)
