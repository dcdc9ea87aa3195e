# GLM-4.5-Air as in the paper, which used vLLM 0.24. The release records no server flags;
# these are the usual ones for the model:
#   vllm serve cyankiwi/GLM-4.5-Air-AWQ-4bit --enable-auto-tool-choice \
#     --tool-call-parser glm45 --reasoning-parser glm45
extends: paper
model: cyankiwi/GLM-4.5-Air-AWQ-4bit
base_url: http://localhost:8000/v1
sampling:
  max_tokens: 2500
