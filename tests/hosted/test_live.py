import os

import pytest

from remit.models.names import model_named
from remit.testing import MODEL_CHECKS


@pytest.mark.live
@pytest.mark.parametrize("check", MODEL_CHECKS)
@pytest.mark.parametrize("name", os.environ.get("REMIT_LIVE_MODELS", "").split() or [None])
async def test_a_real_model_conforms(name, check):
    assert name, 'Name the models to call: make test-live MODELS="anthropic:NAME openai:NAME"'
    await check(model_named(name))
