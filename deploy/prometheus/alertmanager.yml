# Routing for the alerts of rules.yml. Give the two receivers your own integrations, or merge the
# route and the inhibitions into your config. The rules alone already raise one page for a culprit.

route:
  receiver: tickets
  # A warning about many pairs or nodes is one message.
  group_by: [alertname]
  group_wait: 30s
  group_interval: 5m
  repeat_interval: 12h
  routes:
    # Pairs that no culprit explains share a page.
    - matchers: ['alertname=~"Rdmapulse(PairDown|FastBurn|MissRun)"']
      receiver: pager
      repeat_interval: 4h
    # Each culprit and each control loop has a page of its own, to acknowledge and to resolve.
    - matchers: ['alertname=~"Rdmapulse.+"', 'severity="critical"']
      receiver: pager
      group_by: [alertname, zone, node, device, port, loop]
      repeat_interval: 4h

# While a culprit pages, its warnings are held back.
inhibit_rules:
  - source_matchers: ['alertname="RdmapulseNicFailing"']
    target_matchers: &warnings ['alertname=~"Rdmapulse.+"', 'severity="warning"']
    equal: [node, device, port]
  - source_matchers: ['alertname="RdmapulseNodeFailing"']
    target_matchers: *warnings
    equal: [node]
  - source_matchers: ['alertname="RdmapulseRailFailing"']
    target_matchers: *warnings
    equal: [device, port]
  # With nothing scraped, every node is silent.
  - source_matchers: ['alertname="RdmapulseNoMetrics"']
    target_matchers: ['alertname="RdmapulseProbeSilent"']

receivers:
  - name: pager
    # webhook_configs:
    #   - url: http://127.0.0.1:5001/
  - name: tickets
