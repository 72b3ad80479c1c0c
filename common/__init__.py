"""What every other package may use: the redaction of secrets, URLs, escapes, and the policy for outside requests."""
