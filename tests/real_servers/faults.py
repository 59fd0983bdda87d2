"""The staged faults: a broken setup, the kind of finding that `check` must give, and what the fix must bring."""

from dataclasses import replace
from typing import NamedTuple

from real_servers import TEMPLATE
from real_servers.staging import Setup


class Staged(NamedTuple):
    setup: Setup
    kind: str
    evidence: str = "proxy"  # What `check` reads: the proxy's record, or the server's "log".
    wants: str = "call"  # What the client must get after the fix: a "call" or an "answer".
    options: tuple[str, ...] = ()  # Options of `check`. Each {template} stands for the server's template.


PURPOSE = "Find the next train to a city."
SCHEMA = {"type": "object", "properties": {"to": {"type": "string"}}, "required": ["to"]}
FUNCTION = {"name": "find_train", "description": PURPOSE, "parameters": SCHEMA}
QUESTION = "When is the next train to Kobe?"
CALL = '<tool_call>\n{"name": "find_train", "arguments": {"to": "Kobe"}}\n</tool_call>'
XML_CALL = "<tool_call>\n<function=find_train>\n<parameter=to>\nKobe\n</parameter>\n</function>\n</tool_call>"
ANSWER = "At noon, from platform 3."
THOUGHT = "<think>\nA lookup is needed.\n</think>\n\n"
THINKING_OFF = "</think>\n\n"  # How a prompt ends that turns thinking off.


def chat(question=QUESTION, **fields):
    messages = [{"role": "user", "content": question}] if isinstance(question, str) else question
    return {"body": {"messages": messages, "tools": [{"type": "function", "function": FUNCTION}], **fields}}


def native(question=QUESTION, **fields):
    return chat(question, stream=False, **fields) | {"path": "/api/chat"}


def responses(**fields):
    return {"path": "/v1/responses", "body": {"input": QUESTION, "tools": [{"type": "function", **FUNCTION}], **fields}}


def messages(**fields):
    tools = [{"name": "find_train", "description": PURPOSE, "input_schema": SCHEMA}]
    return {"path": "/v1/messages", "body": chat(**{"max_tokens": 200} | fields)["body"] | {"tools": tools}}


def adding(setup, flags, **changes):
    return replace(setup, flags=f"{setup.flags} {flags}", **changes)


WITHOUT_TOOLS = TEMPLATE.replace("{%- if tools %}", "{%- if false %}")
WITHOUT_SYSTEM = TEMPLATE.replace("in messages %}", "in messages if message.role != 'system' %}")
WITH_SYSTEM = chat([{"role": "system", "content": "Trains leave from Osaka."}, {"role": "user", "content": QUESTION}])
LONG = chat("I have much luggage. " * 60 + QUESTION)

FAULTS = {}

# vLLM and SGLang. Faults that share a server are next to each other.

_LOGS = {"vllm": "--enable-log-requests --enable-log-outputs", "sglang": "--log-requests --log-requests-level 3"}
_PARSERS = {"vllm": "--enable-auto-tool-choice --tool-call-parser hermes", "sglang": "--tool-call-parser qwen"}
for name, log_flags in _LOGS.items():
    # The model calls the tool only if it sees the tool.
    bare = Setup(name, {PURPOSE: CALL}, flags=log_flags, variables={"VLLM_LOGGING_LEVEL": "DEBUG"}, **chat(stream=True))
    healthy = adding(bare, _PARSERS[name])
    reasoning = adding(healthy, "--reasoning-parser qwen3")
    context_flag = "--max-model-len" if name == "vllm" else "--context-length"
    FAULTS |= {
        f"{name}-no-parser": Staged(bare, "no-tool-parser", "log"),
        f"{name}-wrong-parser": Staged(
            adding(bare, _PARSERS[name].rpartition(" ")[0] + " pythonic"), "wrong-parser", "log"
        ),
        f"{name}-max-tokens": Staged(replace(healthy, **chat(max_tokens=12)), "cut-off"),
        f"{name}-max-tokens-in-log": Staged(replace(healthy, **chat(max_tokens=12, stream=True)), "cut-off", "log"),
        f"{name}-responses-limit": Staged(replace(healthy, **responses(max_output_tokens=16)), "cut-off"),
        f"{name}-messages-limit": Staged(replace(healthy, **messages(max_tokens=12)), "cut-off"),
        f"{name}-leaked-reasoning": Staged(
            replace(healthy, replies={PURPOSE: THOUGHT + CALL}, **chat()), "leaked-markup"
        ),
        f"{name}-small-context": Staged(adding(healthy, f"{context_flag} 256", **LONG), "context-overflow"),
        f"{name}-template-without-tools": Staged(
            replace(healthy, template=WITHOUT_TOOLS, **chat()), "tools-not-in-prompt"
        ),
    }
    if name == "sglang":  # The scripted scheduler gives the proxy no raw text.
        needless_parser = adding(healthy, "--reasoning-parser deepseek-r1")
        FAULTS["sglang-answer-as-reasoning"] = Staged(
            replace(needless_parser, replies={PURPOSE: ANSWER}), "empty-reply", wants="answer"
        )
    else:
        FAULTS["vllm-answer-as-reasoning"] = Staged(
            replace(reasoning, replies={PURPOSE: ANSWER}), "changed-text", wants="answer"
        )
        FAULTS["vllm-call-in-reasoning"] = Staged(
            replace(reasoning, replies={PURPOSE: f"<think>\n{CALL}\n</think>", THINKING_OFF: CALL}), "misformed-call"
        )
        FAULTS["vllm-tool-choice-none"] = Staged(
            replace(healthy, replies={PURPOSE: CALL}, **chat(tool_choice="none")), "tool-choice", wants="answer"
        )
        FAULTS["vllm-stream-loses-call"] = Staged(
            adding(
                replace(bare, model="Phi-4-mini-instruct"),
                "--enable-auto-tool-choice --tool-call-parser phi4_mini_json",
                replies={PURPOSE: 'functools[{"name": "find_train", "arguments": {"to": "Kobe"}}]'},
            ),
            "dropped-call",
        )

# llama.cpp

llamacpp = Setup("llamacpp", {"": CALL}, flags="--verbose", **chat())
FAULTS |= {
    "llamacpp-no-jinja": Staged(adding(llamacpp, "--no-jinja"), "no-tool-parser"),
    "llamacpp-max-tokens": Staged(replace(llamacpp, **chat(max_tokens=8)), "cut-off"),
    "llamacpp-responses-limit": Staged(replace(llamacpp, **responses(max_output_tokens=8)), "cut-off"),
    "llamacpp-messages-limit": Staged(replace(llamacpp, **messages(max_tokens=8)), "cut-off"),
    "llamacpp-named-tool": Staged(
        replace(llamacpp, **chat(tool_choice={"type": "function", "function": {"name": "find_train"}})),
        "tool-choice",
        "log",
    ),
    "llamacpp-small-context": Staged(adding(llamacpp, "--ctx-size 512", **LONG), "context-overflow", "log"),
    "llamacpp-leaked-reasoning": Staged(
        adding(llamacpp, "--reasoning-format none", replies={"": THOUGHT + ANSWER}), "leaked-markup", wants="answer"
    ),
    "llamacpp-template-without-tools": Staged(
        replace(llamacpp, template="{% for message in messages %}{{ message.content }}\n{% endfor %}"),
        "leaked-call",
        "log",
    ),
    "llamacpp-leak-in-record": Staged(
        replace(llamacpp, template=WITHOUT_TOOLS.replace("tool_call>", "call>")), "leaked-call"
    ),
    "llamacpp-tools-not-in-prompt": Staged(
        replace(llamacpp, template=WITHOUT_TOOLS, replies={"": ANSWER}), "tools-not-in-prompt", "log", "answer"
    ),
    "llamacpp-dropped-message": Staged(
        replace(llamacpp, template=WITHOUT_SYSTEM, **WITH_SYSTEM),
        "message-dropped",
        options=("--template", "{template}"),
    ),
    "llamacpp-missed-stop": Staged(
        replace(llamacpp, replies={"": f"{ANSWER}<|eom|>\nuser\nThank you."}), "missed-stop", wants="answer"
    ),
}

# Ollama

GO_TEMPLATE = """TEMPLATE \"""{{ range .Tools }}{{ json .Function }}{{ end }}{{ range .Messages }}{{ .Content }}
{{ end }}\"""
"""
# With no PARSER, Ollama takes the tags of reasoning and calls from the template.
THINKING_TEMPLATE = """TEMPLATE \"""{{ range .Tools }}{{ json .Function }}{{ end }}{{ range .Messages }}
{{- if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}{{ if .ToolCalls }}<tool_call>
{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}
</tool_call>{{ end }}
{{ end }}{{ if and .IsThinkSet (not .Think) }}</think>

{{ end }}\"""
"""
ollama = Setup("ollama", {"": CALL}, model="qwen2.5:7b", modelfiles=(f"{GO_TEMPLATE}PARSER qwen3",), **native())
coder = replace(ollama, replies={"": XML_CALL}, model="qwen3-coder:30b")
thinker = replace(
    ollama,
    replies={"": f"<think>I look it up.{CALL}", THINKING_OFF: CALL},
    model="qwen3:8b",
    modelfiles=(THINKING_TEMPLATE,),
)
small = replace(ollama, variables={"OLLAMA_CONTEXT_LENGTH": "512"}, **LONG | {"path": "/v1/chat/completions"})
FAULTS |= {
    "ollama-num-predict": Staged(replace(ollama, **native(options={"num_predict": 8})), "cut-off"),
    "ollama-max-tokens": Staged(replace(ollama, path="/v1/chat/completions", **chat(max_tokens=8)), "cut-off"),
    "ollama-responses-limit": Staged(replace(ollama, **responses(max_output_tokens=8)), "cut-off"),
    "ollama-num-ctx": Staged(
        replace(small, **native(LONG["body"]["messages"], options={"num_ctx": 128})), "prompt-truncated"
    ),
    "ollama-small-context": Staged(small, "prompt-truncated", "log"),
    "ollama-small-context-in-modelfile": Staged(
        replace(small, modelfiles=(f"{ollama.modelfiles[0]}\nPARAMETER num_ctx 128",)), "prompt-truncated"
    ),
    "ollama-wrong-parser": Staged(replace(coder, modelfiles=(f"{GO_TEMPLATE}PARSER ministral",)), "wrong-parser"),
    "ollama-no-tool-support": Staged(replace(coder, modelfiles=('TEMPLATE "{{ .Prompt }}"',)), "no-tool-support"),
    "ollama-leaked-reasoning": Staged(replace(ollama, replies={"": THOUGHT + CALL}, model="qwen3:8b"), "leaked-markup"),
    "ollama-think": Staged(thinker, "leaked-call"),
    "ollama-reasoning-effort": Staged(replace(thinker, path="/v1/chat/completions"), "leaked-call"),
}

# The real model, for fixes that depend on what a model does. It writes calls only if the prompt shows their form.

WITH_EXAMPLE = TEMPLATE.replace(
    "</tools><|im_end|>",
    "</tools>\\nTo use a tool, write its name and arguments like this:\\n<tool_call>\\n"
    '{"name": <function-name>, "arguments": <args-json-object>}\\n</tool_call><|im_end|>',
)
# The files that the flags name.
FILES = {
    "with_example.jinja": WITH_EXAMPLE,
    "other_model.jinja": TEMPLATE.replace("<|im_start|>", "<|start_header_id|>").replace("<|im_end|>", "<|eot_id|>"),
}
CHATML_FOR_OLLAMA = """TEMPLATE \"""{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
\"""
PARAMETER repeat_penalty 1
"""
GREEDY = {"temperature": 0, "num_predict": 150}
real = Setup("llamacpp", None, model="SmolLM2-360M-Instruct", flags="--verbose --ctx-size 2048", **chat())
real = adding(real, "--temp 0 --chat-template-file with_example.jinja")
real_ollama = Setup("ollama", None, model="smollm2:360m", modelfiles=(CHATML_FOR_OLLAMA,), **native())
RHYMES = [{"role": "user", "content": "List words that rhyme with orange."}]
FAULTS |= {
    "real-max-tokens": Staged(replace(real, **chat("Find the next train to Kobe.", max_tokens=12)), "cut-off"),
    "real-repetition": Staged(
        replace(real, body={"messages": RHYMES, "max_tokens": 150}), "repetition", wants="answer"
    ),
    "real-wrong-template": Staged(
        replace(
            real,
            flags="--verbose --ctx-size 2048 --temp 0 --chat-template-file other_model.jinja",
            body={"messages": [{"role": "user", "content": "What is the capital of Japan?"}], "max_tokens": 40},
        ),
        "wrong-template",
        "log",
        "answer",
    ),
    "real-ollama-repetition": Staged(
        replace(real_ollama, body={"messages": RHYMES, "options": GREEDY}), "repetition", wants="answer"
    ),
    "real-ollama-v1-repetition": Staged(
        replace(real_ollama, path=real.path, body={"messages": RHYMES, "temperature": 0, "max_tokens": 150}),
        "repetition",
        wants="answer",
    ),
}
