"""LangChain's own tests of a chat model. The second suite runs through LiteLLM, on three protocols."""

import pytest
from langchain_tests.integration_tests import ChatModelIntegrationTests
from langchain_tests.unit_tests import ChatModelUnitTests

from margin_agents.langchain import ChatMargin
from tests.support.obliging import oblige

POOL = ["openai/first", "anthropic/claude-sonnet-4-5", "ollama_chat/third"]


class TestUnit(ChatModelUnitTests):
    chat_model_class = ChatMargin

    @property
    def chat_model_params(self):
        return {"agents": ["openai/first", "openai/second"]}


class TestIntegration(ChatModelIntegrationTests):
    chat_model_class = ChatMargin
    has_tool_calling = has_tool_choice = has_structured_output = True
    returns_usage_metadata = supports_json_mode = supports_anthropic_inputs = True
    supports_model_override = False

    @property
    def chat_model_params(self):
        return {"agents": POOL}

    @pytest.fixture(autouse=True)
    def obliging_server(self, server):
        server.default = oblige


@pytest.mark.parametrize("method", ["function_calling", "json_mode"])
@pytest.mark.parametrize("schema_type", ["pydantic", "typeddict", "json_schema"])
def test_the_other_methods_pass_the_standard_test_of_structured_output(server, method, schema_type):
    class Suite(TestIntegration):
        @property
        def structured_output_kwargs(self):
            return {"method": method}

    server.default = oblige
    Suite().test_structured_output(ChatMargin(POOL), schema_type)
