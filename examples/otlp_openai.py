"""A tool loop on the OpenAI SDK, traced by OpenInference. Only the environment mentions Surefoot:

OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:8484 python examples/otlp_openai.py
"""

import json
import os

from openai import OpenAI
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

ORDER = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [{"type": "function", "function": {"name": "order_status", "parameters": ORDER}}]

tracing = TracerProvider()
tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
OpenAIInstrumentor().instrument(tracer_provider=tracing)

client, model = OpenAI(), os.getenv("MODEL", "gpt-4o")
messages = [{"role": "user", "content": "Where is my order?"}]
# A span around the loop makes its calls one trace, and so one run.
with tracing.get_tracer("shop").start_as_current_span("support", attributes={"task": "order-status"}):
    while True:
        reply = client.chat.completions.create(model=model, messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            break
        messages.append(reply)
        for call in reply.tool_calls:
            result = f"Order {json.loads(call.function.arguments)['order_id']} has shipped."
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
print(reply.content)
tracing.shutdown()
