format: 1
model: simulated-agent
study: strategy
limit: 2
thresholds: {max_day_cost: 500, max_regret: 50}
