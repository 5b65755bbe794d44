# Features that require a session in 2025-11-25. The gateway is stateless.
server:
  # The client's response to a server's request could reach another instance.
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # There is no stream to carry updates, so an acknowledgement would be false.
  - resources-subscribe
  - resources-unsubscribe
  # Only a warning that no session id was issued. The scenario counts as passed.
  - server-sse-multiple-streams:server-sse-multiple-streams-session
