"""A named tuple that compiled functions pass to each other as a pointer."""

import sys
from typing import Any, NamedTuple

import numpy as np

from committed_gym.utils.by_reference import by_reference
from committed_gym.utils.compiled import jit, lean


class Account(NamedTuple):
    rate: float
    balance: Any
    is_open: bool


@lean
def pay(account):
    account.balance[1] += account.is_open * account.rate * account.balance[0]


def pay_twice(account):
    account = by_reference(account)
    pay(account)
    pay(account)
    return account.balance


def test_callees_share_its_arrays_and_none_is_leaked_or_freed():
    for function in pay_twice, jit(pay_twice):
        account = Account(0.25, np.array([8.0, 1.0]), True)
        references = sys.getrefcount(account.balance)
        assert function(account).tolist() == [8, 5]
        after = sys.getrefcount(account.balance)
        assert after == references
        assert account.balance.tolist() == [8, 5]
