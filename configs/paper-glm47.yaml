# GLM-4.7-Flash as in the paper, which used vLLM 0.24. The release records no server flags;
# these are the usual ones for the model:
#   vllm serve zai-org/GLM-4.7-Flash --enable-auto-tool-choice \
#     --tool-call-parser glm47 --reasoning-parser glm45
extends: paper
model: zai-org/GLM-4.7-Flash
base_url: http://localhost:8000/v1
sampling:
  max_tokens: 2500
binding:
  preference_check: {rollouts: 6}
