"""Sends alerts about failed loads, failed or stalled runs, findings and doubts. See docs/alerts.md.

A load's report and the warehouse's snapshot go in. Messages to receivers, a heartbeat and the load's recorded status
come out. Read `reporter.py` first. `events.py` finds the alert conditions, `outbox.py` records which were sent, and
`messages.py` writes the text.
"""
