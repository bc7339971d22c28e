import sys
import types
from importlib import metadata

import numpy as np
import pandas as pd
import pytest

from spca_sdp.experiments.fingerprints import fingerprint

IMPORTS = """
import dataclasses, enum, functools
import numpy as np, pandas as pd
from sklearn.decomposition import PCA
from spca_sdp import datasets, l1_pca, theory
"""

# Each defines `method`. It must be known again when defined again, but not once VALUE changes.
SOURCES = {
    "body": "def method(cov, k): return VALUE",
    "lambda": "method = lambda cov, k: l1_pca(cov, penalty=VALUE)",
    "default": "def method(cov, k, c=VALUE): return c",
    "keyword default": "def method(cov, k, *, c=VALUE): return c",
    "closure": "method = (lambda c: lambda cov, k: c)(VALUE)",
    "partial": "method = functools.partial(l1_pca, radius=VALUE)",
    "global": "C = VALUE\ndef method(cov, k): return C",
    "global in a comprehension": "C = VALUE\ndef method(cov, k): return [C for _ in cov]",
    "helper": "def helper(): return VALUE\ndef method(cov, k): return helper()",
    "recursion": "def method(cov, k): return method(cov, k - 1) if k else VALUE",
    "cached helper": "@functools.cache\ndef helper(): return VALUE\nmethod = lambda c, k: helper()",
    "vectorised helper": "f = np.vectorize(lambda x: VALUE)\nmethod = lambda cov, k: f(k)",
    "function in a dict": "TABLE = {'f': lambda: VALUE}\nmethod = lambda cov, k: TABLE['f']()",
    "attribute": "def method(cov, k): return method.c\nmethod.c = VALUE",
    "array": "W = np.zeros(5000)\nW[2500] = VALUE\nmethod = lambda cov, k: W",
    "frame": "T = pd.DataFrame({'a': [VALUE], 'b': ['x']})\nmethod = lambda cov, k: T",
    "covariance": "C = datasets.pitprops().subset([0, VALUE])\nmethod = lambda cov, k: C",
    "generator": "R = np.random.default_rng(VALUE)\nmethod = lambda cov, k: R.random()",
    "estimator": "P = PCA(VALUE)\nmethod = lambda cov, k: P.fit(cov.data).components_[0]",
    "enum": "class E(enum.Enum):\n a = VALUE\nmethod = lambda cov, k: E.a.value",
    "decorated": (
        "def logged(f):\n return functools.wraps(f)(lambda *a: f(*a))\n"
        "@logged\ndef method(cov, k): return VALUE"
    ),
    "instance": (
        "@dataclasses.dataclass\nclass M:\n c: int\n def __call__(self, cov, k): return self.c\n"
        "method = M(VALUE)"
    ),
    "slots": "class M:\n __slots__ = ('c',)\nm = M()\nm.c = VALUE\nmethod = lambda cov, k: m.c",
    "inherited property": (
        "class B:\n @property\n def c(self): return VALUE\n"
        "class M(B):\n def run(self, cov, k): return self.c\nmethod = M().run"
    ),
}


def defined(source, value=0, **names):
    namespace = {"__name__": "__main__", **names}
    exec(IMPORTS + source.replace("VALUE", str(value)), namespace)
    return namespace["method"]


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_change_is_noticed_and_a_move_is_not(source):
    original = fingerprint(defined(source, 1))
    assert fingerprint(defined("\n# moved down\nUNUSED = 5\n" + source, 1)) == original
    assert fingerprint(defined(source, 2)) != original


def test_a_change_in_the_users_own_module_is_noticed():
    helpers = types.ModuleType("helpers")
    helpers.level = 1
    method = defined("method = lambda cov, k: helpers.level", helpers=helpers)
    before = fingerprint(method)
    helpers.level = 2
    assert fingerprint(method) != before


def test_a_library_upgrade_is_noticed(monkeypatch):
    method = defined("method = lambda cov, k: pd.Series(k)")
    before = fingerprint(method)
    monkeypatch.setattr(pd, "__version__", "999")
    assert fingerprint(method) != before


def test_values_that_look_alike_differ():
    values = [1, 1.0, True, "1", b"1", (1,), [1], {1}, {1: 1}, np.ones(1), np.ones((1, 1)), [[1]]]
    values += [np.ones(1, dtype=np.float32), np.sin, np.cos, min, max, ("a", "b"), ("ab",)]
    assert len({fingerprint(value) for value in values}) == len(values)


@pytest.mark.parametrize("library", ["scs", "scikit-learn", "pandas"])
def test_an_upgrade_is_noticed_from_the_installers_record(library, monkeypatch):
    method, version = defined("method = lambda cov, k: pd.Series(k)"), metadata.version
    before = fingerprint(method)
    monkeypatch.setattr(metadata, "version", lambda name: version(name) + "1" * (name == library))
    assert fingerprint(method) != before


def test_importing_a_solver_changes_nothing(monkeypatch):
    monkeypatch.delitem(sys.modules, "scs", raising=False)
    before = fingerprint(1)
    monkeypatch.setitem(sys.modules, "scs", types.SimpleNamespace(__version__="3"))
    assert fingerprint(1) == before
