# The messages of the Leverege IoT platform. Producers leave much out, or send null for it, so only
# what gives a type its meaning is required.

type_field: type
time_field: time
time_required: false
unknown_fields: keep

definitions:
  text: [string, null]
  moment: [time, null]
  flag: [boolean, null]
  details: [object, null]

  report:
    type: object
    fields:
      path: {type: string, min: 1, characters: a-zA-Z0-9_/}
      value: any
  reports: [{type: array, items: report}, report, null]

  addresses: [string, {type: array, items: [string, object]}, null]
  milliseconds: {type: number, min: 0}

  timer:
    type: union
    tag: type
    cases:
      once:
        optional:
          delay: [milliseconds, null]
          when: moment
        exactly_one_of: [delay, when]
      repeating:
        fields:
          delay: milliseconds
        optional:
          runImmediately: flag
      scheduled:
        fields:
          cron: cron
        optional:
          timezone: text
      solar:
        fields:
          latitude: {type: number, min: -90, max: 90}
          longitude: {type: number, min: -180, max: 180}
        optional:
          cron: [cron, null]
          fromSunrise: {type: boolean, default: true}
          offset: [integer, null]

  action:
    type: union
    tag: type
    cases:
      publishTopic:
        fields:
          topic: string
          message: object
      queryUrl:
        fields:
          url: string
        optional:
          method: text
          header: details
          body: any

  reasoner:
    type: object
    fields:
      id: string
    optional:
      targetFunction: {type: string, default: run}

messages:
  - types: [deviceDataEventMsg]
    fields:
      deviceId: string
    optional:
      id: text
      receivedTime: moment
      storedTime: moment
      historical: flag
      systemId: text
      blueprintId: text
      projectId: text
      networkId: text
      data: reports
      event: [object, array, null]
      source: details
      userId: text
    at_least_one_of: [data, event]

  - types: [deviceAckMsg]
    fields:
      msgId: string
    optional:
      receivedTime: moment
      deviceId: text
      systemId: text
      networkId: text
      blueprintId: text
      projectId: text
      status: text
      response: details
      source: details

  - types: [deviceEventAckMsg]
    fields:
      deviceId: string
    optional:
      id: text
      receivedTime: moment
      storedTime: moment
      historical: flag
      systemId: text
      blueprintId: text
      projectId: text
      data: reports
      eventType: text
      source: details
      userId: text

  - types: [inboundAckMsg]
    fields:
      msgId: string
    optional:
      receivedTime: moment
      storedTime: moment
      networkId: text
      deviceId: text
      systemId: text
      aliasKey: text
      status: text
      response: details

  - types: [outboundInitMsg]
    fields:
      deviceId: string
      message: object
    optional:
      receivedTime: moment
      msgId: text
      systemId: text
      blueprintId: text
      projectId: text
      source: details

  - types: [outboundSentMsg]
    fields:
      msgId: string
    optional:
      receivedTime: moment
      deviceId: text
      systemId: text
      blueprintId: text
      projectId: text
      status: text
      sendInfo: details
      source: details

  - types: [emailMsg]
    optional:
      subject: text
      to: addresses
      cc: addresses
      bcc: addresses
      from: text
      html: text
      text: text
      template: text
      context: details
      attachments: [array, null]
    at_least_one_of: [to, cc, bcc]

  - types: [smsMsg]
    fields:
      recipients: [string, {type: array, items: string, min: 1}]
      message: string

  - types: [setTimerMsg]
    fields:
      id: string
      action: action
    optional:
      projectId: text
      systemId: text
      deviceId: text
      scriptId: text
      timer: [timer, null]
      patchAction: flag
    # A patch changes the action of a timer that is set already.
    at_least_one_of: [timer, patchAction]

  - types: [cancelTimerMsg]
    fields:
      id: string

  - types: [cancelRelatedTimerMsg]
    optional:
      projectId: text
      systemId: text
      deviceId: text
      scriptId: text
    at_least_one_of: [projectId, systemId, deviceId, scriptId]

  - types: [routeMsg]
    fields:
      message: object
    optional:
      options: [{type: object, optional: {reasoner: reasoner}}, null]
