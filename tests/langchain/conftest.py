"""Leaves out those of LangChain's standard tests that skip themselves on every machine."""

NOT_FOR_A_POOL = {
    # A pool has no one model to swap, and no environment variables or serial form of its own.
    "test_invoke_with_model_override",
    "test_ainvoke_with_model_override",
    "test_stream_with_model_override",
    "test_astream_with_model_override",
    "test_init_from_env",
    "test_serdes",
    # These download their images, sounds and PDFs. test_chat_model.py sends content blocks instead.
    "test_audio_inputs",
    "test_image_inputs",
    "test_image_tool_message",
    "test_pdf_inputs",
    "test_pdf_tool_message",
    # This one plays back a provider's recorded traffic.
    "test_stream_time",
}


def pytest_collection_modifyitems(items):
    items[:] = [
        item for item in items if item.path.name != "test_standard.py" or item.name not in NOT_FOR_A_POOL
    ]
