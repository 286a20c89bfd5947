title: Web application
summary: A guest book on AWS, with a web page, a function and a database.
icon: globe
category: Applications
next_steps: |
  Open `{{ address }}` in your browser and leave the first message.
variables:
  name:
    label: Application name
    locked: true
  region:
    label: Location
    locked: true
    options:
      - {value: us-east-1, label: US East (Northern Virginia)}
      - {value: eu-west-1, label: Europe (Ireland)}
