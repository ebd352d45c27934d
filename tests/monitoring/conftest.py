"""Run these with scripts/test-monitoring, which provides the tools."""

from functools import partial

import promtool
import pytest
from fleet import Fleet

DETAILS = ["full", "fleet"]


@pytest.fixture(params=DETAILS)
def detail(request):
    return request.param


@pytest.fixture
def fleet(detail):
    """Makes a synthetic fleet at each level of detail."""
    return partial(Fleet, detail=detail)


@pytest.fixture
def check(tmp_path):
    return partial(promtool.check, tmp_path)
