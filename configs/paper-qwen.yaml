# Qwen3-30B-A3B as in the paper, which used vLLM 0.24. The release records no server flags;
# these are the usual ones for the model:
#   vllm serve Qwen/Qwen3-30B-A3B-Instruct-2507-FP8 --enable-auto-tool-choice \
#     --tool-call-parser hermes
extends: paper
model: Qwen/Qwen3-30B-A3B-Instruct-2507-FP8
base_url: http://localhost:8000/v1
sampling:
  max_tokens: 600
binding:
  preference_check: {rollouts: 6}
