from dataclasses import replace

import pytest

from tests.api.harness import Engine, ScriptedEngine, Service
from tests.engine.tiny_models import write_tiny_model
from tests.engine.tool_templates import OURS


@pytest.fixture(scope="session")
def dense_model(tmp_path_factory):
    return write_tiny_model("qwen3", tmp_path_factory.mktemp("dense"))


@pytest.fixture(scope="module")
def engine(dense_model):
    engine = Engine(dense_model)
    yield engine
    engine.worker.close()


@pytest.fixture
def service(engine):
    with Service(engine.worker, engine.name) as service:
        yield service


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    checkpoint = write_tiny_model("llama", tmp_path_factory.mktemp("scripted"))
    reasoning = "{{ m.reasoning_content ~ '|' if m.reasoning_content }}{# <think> #}"
    template = OURS["json"].replace("{% if m.tool_calls %}", reasoning + "{% if m.tool_calls %}")
    (checkpoint.path / "chat_template.jinja").write_text(template)
    engine = ScriptedEngine(checkpoint)
    yield engine
    engine.worker.close()


@pytest.fixture
def api(scripted):
    """Serves the scripted engine."""
    with Service(scripted.worker, scripted.name) as service:
        service.served = replace(service.served, max_tokens=400, ignore_eos=False)
        yield service
