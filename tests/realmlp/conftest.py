import pytest

from tests.realmlp.common import mixed_table


@pytest.fixture
def X():
    return mixed_table()[0]


@pytest.fixture
def y():
    return mixed_table()[1]
