blueprint:
  name: Pollen is high
  description: Tells you when a taxon, such as birch, reaches a level. It does so at most twice a day.
  domain: automation
  input:
    sensor:
      name: Level sensor
      description: Such as "Birch level" of your edgepollen station.
      selector:
        entity:
          filter:
            integration: mqtt
            domain: sensor
            device_class: enum
    level:
      name: From this level up
      default: high
      selector:
        select:
          options: [low, moderate, high, very high]
    actions:
      name: What to do
      description: "`{{ message }}` says which taxon is how high."
      default:
        - action: persistent_notification.create
          data:
            title: Pollen
            message: "{{ message }}"
      selector:
        action:

variables:
  sensor: !input sensor
  level: !input level
  levels: [low, moderate, high, very high]
  message: "{{ state_attr(sensor, 'friendly_name') }} is {{ states(sensor) }}."

triggers:
  - trigger: state
    entity_id: !input sensor

conditions:
  - alias: It has just reached the level
    condition: template
    value_template: >-
      {% set bad = levels[levels.index(level):] %}
      {{ states(sensor) in bad and (not trigger.from_state or trigger.from_state.state not in bad) }}
  - alias: A gap, a restart or a mean near the limit does not repeat it
    condition: template
    value_template: >-
      {% set last = this.attributes.get('last_triggered') %}
      {{ not last or now() - last > timedelta(hours=12) }}

actions: !input actions
mode: single
