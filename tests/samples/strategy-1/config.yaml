format: 1
model: simulated-agent
study: strategy
limit: 2
strategy: {latency: 1.5}
thresholds: {min_margin: 0, margin_of: search}
