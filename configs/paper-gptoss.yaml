# gpt-oss-120b as in the paper, which used vLLM 0.24. The release records no server flags;
# these are the usual ones for the model:
#   vllm serve openai/gpt-oss-120b --enable-auto-tool-choice \
#     --tool-call-parser openai
extends: paper
model: openai/gpt-oss-120b
base_url: http://localhost:8000/v1
sampling:
  max_tokens: 2000
  extra_body: {reasoning_effort: low}
binding:
  passes: 2
