"""A Pydantic AI agent that emits OpenTelemetry traces. Only the environment mentions Surefoot:

OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8484 python examples/otlp_pydantic_ai.py
"""

import os

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from pydantic_ai import Agent, InstrumentationSettings

tracing = TracerProvider()
tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
Agent.instrument_all(InstrumentationSettings(tracer_provider=tracing))

agent = Agent(f"openai:{os.getenv('MODEL', 'gpt-4o')}", system_prompt="You help a shop's customers.")


@agent.tool_plain
def order_status(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id} has shipped."


print(agent.run_sync("Where is my order?").output)
tracing.shutdown()
