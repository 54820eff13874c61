type: senlin.policy.health
version: 1.1
properties:
  detection:
    interval: 2
    detection_modes:
      - type: NODE_STATUS_POLLING
  recovery:
    actions:
      - name: REBOOT
