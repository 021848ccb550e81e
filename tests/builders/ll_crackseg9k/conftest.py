import pytest

from tests.crackseg9k_files import drawn_pairs, v4_files


@pytest.fixture(scope="session")
def pairs():
    return drawn_pairs()


@pytest.fixture
def files(pairs):
    return v4_files(pairs)
