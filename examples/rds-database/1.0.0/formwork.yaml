title: PostgreSQL server on AWS
summary: A private, encrypted PostgreSQL server of your own on Amazon RDS, backed up every day.
icon: cloud
category: Databases
next_steps: |
  In your SQL tool, add a PostgreSQL connection to `{{ host }}` on port {{ port }}, with SSL turned on.
  Choose the database `{{ database }}` and log in as `{{ username }}` with your password.

  The server is not on the internet. If you cannot reach it, ask your admin for access to `{{ identifier }}`.
variables:
  name:
    label: Server name
    locked: true
  region:
    label: Location
    locked: true
    options:
      - {value: us-east-1, label: US East (Northern Virginia)}
      - {value: us-west-2, label: US West (Oregon)}
      - {value: eu-west-1, label: Europe (Ireland)}
      - {value: eu-central-1, label: Europe (Frankfurt)}
  size:
    label: Size
    options:
      - {value: small, label: Small (2 GB of memory)}
      - {value: medium, label: Medium (4 GB of memory)}
      - {value: large, label: Large (8 GB of memory)}
  storage_gb:
    label: Storage, in GB
  keep_final_snapshot:
    label: Keep a copy of the data when the server is deleted
outputs:
  host: {label: Host, order: 1}
  port: {label: Port, order: 2}
  database: {label: Database, order: 3}
  username: {label: User name, order: 4}
  password: {label: Password, order: 5}
  connection_uri: {label: Connection address, order: 6}
  identifier: {label: Name in AWS, order: 7}
