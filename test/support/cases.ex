defmodule Loadnorm.Test.Cases do
  @moduledoc false
  # Messages for the `leverege` and `orders` schemas. Each case is `{raw, expected}`, where expected
  # is `{type, timestamp, body}` or an error's `{code, path}`.

  def leverege, do: devices() ++ notices() ++ scheduling() ++ timers() ++ actions()

  defp passes(type, fields, body, timestamp \\ nil),
    do: {~s({"type":"#{type}",#{fields}}), {type, timestamp, body}}

  defp fails(type, fields, code, path), do: {~s({"type":"#{type}",#{fields}}), {code, path}}

  defp devices do
    [
      passes(
        :deviceDataEventMsg,
        ~s("id":"6xQ2","time":"2024-01-01T01:00:00+01:00","receivedTime":"1704067200500","userId":null,) <>
          ~s("deviceId":"d","historical":false,"event":[{"type":"x"}],"rssi":{"dBm":-70},) <>
          ~s("data":[{"path":"battery/temp_1","value":{"c":3.5},"unit":"C"},{"value":null,"path":"A"}]),
        %{
          :id => "6xQ2",
          :receivedTime => 1_704_067_200_500,
          :userId => nil,
          :deviceId => "d",
          :historical => false,
          :event => [%{"type" => "x"}],
          :data => [
            %{:path => "battery/temp_1", :value => %{"c" => 3.5}, "unit" => "C"},
            %{path: "A", value: nil}
          ],
          "rssi" => %{"dBm" => -70}
        },
        1_704_067_200_000
      ),
      passes(:deviceDataEventMsg, ~s("deviceId":"d","event":{}), %{deviceId: "d", event: %{}}),
      fails(:deviceDataEventMsg, ~s("deviceId":"d","data":null), :missing_field, "data"),
      fails(
        :deviceDataEventMsg,
        ~s("deviceId":"d","data":[{"path":"a","value":1},{"path":"b","value":1},{"path":"c.d","value":1}]),
        :invalid_value,
        "data.2.path"
      ),
      fails(
        :deviceDataEventMsg,
        ~s("deviceId":"d","data":{"path":"a\\n","value":1}),
        :invalid_value,
        "data.path"
      ),
      passes(:deviceAckMsg, ~s("msgId":"m","time":null,"response":{"a":1}), %{
        msgId: "m",
        response: %{"a" => 1}
      }),
      fails(:deviceAckMsg, ~s("msgId":"m","time":"today"), :invalid_value, "time"),
      passes(
        :deviceEventAckMsg,
        ~s("deviceId":"d","time":7,"eventType":"e","data":{"path":"p","value":1}),
        %{deviceId: "d", eventType: "e", data: %{path: "p", value: 1}},
        7
      ),
      fails(
        :deviceEventAckMsg,
        ~s("deviceId":"d","data":[{"value":1}]),
        :missing_field,
        "data.0.path"
      ),
      passes(:inboundAckMsg, ~s("msgId":"m","aliasKey":"k","storedTime":2e3), %{
        msgId: "m",
        aliasKey: "k",
        storedTime: 2000
      }),
      fails(:inboundAckMsg, ~s("msgId":"m","status":200), :wrong_type, "status"),
      passes(:outboundInitMsg, ~s("deviceId":"d","message":{"go":true}), %{
        deviceId: "d",
        message: %{"go" => true}
      }),
      fails(:outboundInitMsg, ~s("deviceId":"d"), :missing_field, "message"),
      passes(:outboundSentMsg, ~s("msgId":"m","sendInfo":{}), %{msgId: "m", sendInfo: %{}}),
      fails(:outboundSentMsg, ~s("msgId":"m","sendInfo":[]), :wrong_type, "sendInfo"),
      fails(:deviceDataMsg, ~s("deviceId":"d"), :unknown_type, "type")
    ]
  end

  defp notices do
    [
      passes(:emailMsg, ~s("to":"a@example.org","cc":["b@example.org"],"from":"c","text":"t"), %{
        to: "a@example.org",
        cc: ["b@example.org"],
        from: "c",
        text: "t"
      }),
      fails(:emailMsg, ~s("subject":"s"), :missing_field, "to"),
      passes(:smsMsg, ~s("recipients":["+1"],"message":"m"), %{recipients: ["+1"], message: "m"}),
      fails(:smsMsg, ~s("recipients":["+1",2],"message":"m"), :wrong_type, "recipients.1"),
      {~s({"recipients":"+1","message":"m"}), {:missing_field, "type"}},
      passes(
        :routeMsg,
        ~s("message":{"type":"reasonRunScript"},"options":{"reasoner":{"id":"s","x":1}}),
        %{
          message: %{"type" => "reasonRunScript"},
          options: %{reasoner: %{:id => "s", :targetFunction => "run", "x" => 1}}
        }
      ),
      fails(
        :routeMsg,
        ~s("message":{},"options":{"reasoner":{}}),
        :missing_field,
        "options.reasoner.id"
      )
    ]
  end

  @url ~s({"type":"queryUrl","url":"u"})
  @url_body %{type: "queryUrl", url: "u"}

  defp scheduling do
    [
      passes(:setTimerMsg, ~s("id":"t","patchAction":true,"action":#{@url}), %{
        id: "t",
        patchAction: true,
        action: @url_body
      }),
      fails(:setTimerMsg, ~s("id":"t","action":#{@url}), :missing_field, "timer"),
      passes(:cancelTimerMsg, ~s("id":"t"), %{id: "t"}),
      fails(:cancelTimerMsg, ~s("id":null), :wrong_type, "id"),
      passes(:cancelRelatedTimerMsg, ~s("projectId":null,"scriptId":"s"), %{
        projectId: nil,
        scriptId: "s"
      }),
      fails(:cancelRelatedTimerMsg, ~s("deviceId":null), :missing_field, "projectId")
    ]
  end

  defp timers do
    solar = %{latitude: -90, longitude: 16.6}

    for {type, fields, expected} <- [
          {"once", ~s("delay":1.5,"when":null), %{delay: 1.5, when: nil}},
          {"once", ~s("when":"1970-01-01T00:00:01Z"), %{when: 1000}},
          {"once", ~s("delay":1,"when":1), {:invalid_value, "timer.when"}},
          {"once", ~s("other":1), {:missing_field, "timer.delay"}},
          {"repeating", ~s("delay":5,"runImmediately":true), %{delay: 5, runImmediately: true}},
          {"repeating", ~s("delay":"5"), {:wrong_type, "timer.delay"}},
          {"repeating", ~s("delay":-1), {:invalid_value, "timer.delay"}},
          {"scheduled", ~s("cron":"*/5 9-17 * * mon-FRI","timezone":"UTC"),
           %{cron: "*/5 9-17 * * mon-FRI", timezone: "UTC"}},
          {"scheduled", ~s("cron":"61 * * * *"), {:invalid_value, "timer.cron"}},
          {"solar", ~s("latitude":-90,"longitude":16.6), Map.put(solar, :fromSunrise, true)},
          {"solar", ~s("latitude":-90,"longitude":16.6,"fromSunrise":false,"offset":-1),
           Map.merge(solar, %{fromSunrise: false, offset: -1})},
          {"solar", ~s("latitude":90.001,"longitude":0), {:invalid_value, "timer.latitude"}},
          {"solar", ~s("latitude":0,"longitude":-181), {:invalid_value, "timer.longitude"}},
          {"lunar", ~s("delay":1), {:invalid_value, "timer.type"}}
        ] do
      set_timer(
        ~s({#{fields},"type":"#{type}"}),
        @url,
        expected,
        &%{timer: Map.put(&1, :type, type), action: @url_body}
      )
    end
  end

  defp actions do
    timer = %{type: "once", delay: 1}

    for {type, fields, expected} <- [
          {"publishTopic", ~s("topic":"reason","message":{"type":"routeMsg"}),
           %{topic: "reason", message: %{"type" => "routeMsg"}}},
          {"publishTopic", ~s("message":{}), {:missing_field, "action.topic"}},
          {"queryUrl", ~s("url":"u","method":"PUT","header":{"a":"b"},"body":[1]),
           %{url: "u", method: "PUT", header: %{"a" => "b"}, body: [1]}},
          {"queryUrl", ~s("url":"u","header":"a: b"), {:wrong_type, "action.header"}}
        ] do
      set_timer(
        ~s({"type":"once","delay":1}),
        ~s({"type":"#{type}",#{fields}}),
        expected,
        &%{timer: timer, action: Map.put(&1, :type, type)}
      )
    end
  end

  defp set_timer(timer, action, expected, to_body) do
    fields = ~s("id":"t","timer":#{timer},"action":#{action})

    case expected do
      {code, path} -> fails(:setTimerMsg, fields, code, path)
      part -> passes(:setTimerMsg, fields, Map.put(to_body.(part), :id, "t"))
    end
  end

  def orders do
    line = %{sku: "AB", count: 1, unit: "12"}
    one = ~s("lines":[{"sku":"AB"}])

    for {version, type, fields, expected} <- [
          {1, :order,
           ~s("x":1,"lines":[{"sku":"AB","x":1},{"sku":"č\\"-📦","count":9007199254740993,"unit":"no"},{"sku":"AB"}]),
           %{lines: [line, %{sku: ~s(č"-📦), count: 9_007_199_254_740_993, unit: "no"}, line]}},
          {1, :order,
           ~s(#{one},"priority":-0,"weight":1000,"address":{"m\\u011bsto":"Brno","město":1},"seen":[[],["1970-01-01T00:00:01Z"]]),
           %{
             lines: [line],
             priority: 0,
             weight: 1000,
             address: %{město: "Brno"},
             seen: [[], [1000]]
           }},
          {1, :order, ~s("lines":[]), {:invalid_value, "lines"}},
          {1, :order, ~s("lines":[{"sku":"A"}]), {:invalid_value, "lines.0.sku"}},
          {1, :order, ~s("lines":[{"sku":"ABCDE"}]), {:invalid_value, "lines.0.sku"}},
          {1, :order, ~s("lines":[{"sku":"Aà"}]), {:invalid_value, "lines.0.sku"}},
          {1, :order, ~s("lines":[{"sku":"AB","count":9007199254740994}]),
           {:invalid_value, "lines.0.count"}},
          {1, :order, ~s("lines":[{"sku":"AB","unit":12}]), {:wrong_type, "lines.0.unit"}},
          {1, :order, ~s("lines":[{"sku":"AB","unit":"g"}]), {:invalid_value, "lines.0.unit"}},
          {1, :order, ~s(#{one},"priority":1), {:invalid_value, "priority"}},
          {1, :order, ~s(#{one},"weight":0.49), {:invalid_value, "weight"}},
          {1, :order, ~s(#{one},"weight":100000000000000000000), {:invalid_value, "weight"}},
          {1, :order, ~s(#{one},"address":{"město":"a","zip":1}),
           {:unknown_field, "address.zip"}},
          {1, :defaults, ~s("x":1),
           %{
             note: ~s(a "b"\n),
             due: 2000,
             rate: 0.12345678901234567,
             big: 123_456_789_012_345_678_901_234_567_890,
             tags: [],
             more: %{},
             owner: nil
           }},
          {2, :order, ~s("b":1,"c":false,"x":1), %{:b => 1, :c => false, "x" => 1}},
          {2, :order, ~s("a":1,"b":1), {:missing_field, "c"}},
          {2, :defaults, ~s("x":1), {:unsupported_version, "v"}}
        ] do
      raw = ~s({"v":"#{version}","kind":"#{type}","at":5,#{fields}})

      {raw,
       if(is_map(expected), do: {type, 5, Map.put(expected, :v, "#{version}")}, else: expected)}
    end
  end
end
