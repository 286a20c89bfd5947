title: PostgreSQL database
summary: An empty database with its own login on your organization's shared PostgreSQL server.
icon: database
category: Databases
next_steps: |
  In your SQL tool, add a PostgreSQL connection to `{{ host }}` on port {{ port }}.
  Choose the database `{{ database }}` and log in as `{{ username }}` with your password.

  In a notebook or script, use the connection address instead. Keep it out of files that you share.
variables:
  database_name:
    label: Database name
    locked: true
  connection_limit:
    label: Connections at once
  query_timeout_minutes:
    label: Longest query, in minutes
  server_host:
    label: Server
    locked: true
  server_port:
    label: Server port
    locked: true
outputs:
  host: {label: Host, order: 1}
  port: {label: Port, order: 2}
  database: {label: Database, order: 3}
  username: {label: User name, order: 4}
  password: {label: Password, order: 5}
  connection_uri: {label: Connection address, order: 6}
