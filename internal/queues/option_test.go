package queues_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"example.com/training-operator/internal/config/configtest"
)

func asJSON[T any](t *testing.T, value T) string {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return string(text)
}

func parsed(t *testing.T, text string) string {
	c, err := configtest.Parse(t, configtest.Options{"queues": text})
	require.NoError(t, err, text)
	return asJSON(t, c.Queues)
}

func TestQueues(t *testing.T) {
	require.JSONEq(t, `[
		{"Name": "2024", "Namespaces": ["007"], "Quota": {"pods": "0"}, "Borrow": false},
		{"Name": "fleet", "Namespaces": ["*", "vision-*"], "Quota": {"cpu": "512"}, "Borrow": true, "BorrowCaps": {"nvidia.com/gpu": "16"},
		 "Types": {"nvidia.com/gpu": [{"Type": "NVIDIA-L4", "Amount": "8"}, {"Type": "NVIDIA-H100", "Amount": "32"}]},
		 "Weight": "2", "MaxTime": 172800000000000, "Hold": true, "Strict": true},
		{"Name": "research", "Namespaces": ["team-a", "team-b"], "Quota": {"cpu": "500m", "memory": "1Gi", "nvidia.com/gpu": "8"}, "Borrow": true}]`, parsed(t, `
research:
  namespaces: [team-b, team-a, team-b]
  quota: {cpu: 0.5, memory: 1024Mi, nvidia.com/gpu: 8}
  borrow: true
"2024": {namespaces: 007, quota: {pods: 0}}
fleet:
  namespaces: [vision-*, "*"]
  quota: {cpu: 512, nvidia.com/gpu: {NVIDIA-L4: 8, NVIDIA-H100: 32}}
  borrow: {nvidia.com/gpu: 16}
  weight: 2
  max-time: 48h
  hold: true
  strict: true
`))
}

func TestSpellingsOfOneValue(t *testing.T) {
	clean := parsed(t, "q: {namespaces: [a, b], quota: {x.io/gpu: {B: 2, A: 1000}}, borrow: true, max-time: 48h}")
	for _, text := range []string{
		`q: {Namespaces: "a, b", QUOTA: {x.io/gpu: {B: "2", A: 1k}}, borrow: "true", max_time: 2d, hold: "False", weight: }`,
		"q:\r\n  namespaces:\r\n  - b\r\n\r\n  - a\r\n  quota:\r\n    x.io/gpu:\r\n      B: 2.0\r\n      A: 1000\r\n  borrow: Yes\r\n  maxTime: 48 hours\r\n",
		"queues:\n  q:\n    <<: {borrow: on, max-time: 1 day 24h}\n    namespaces: a b\n    quota: {x.io/gpu: {B: 2, A: +1000}}",
	} {
		require.JSONEq(t, clean, parsed(t, text), text)
	}
	require.Equal(t,
		parsed(t, "q: {namespaces: a, quota: {cpu: 1}, max-time: 1h, requeue: 3, preempt: true, queue-pods: false}"),
		parsed(t, `q: {namespaces: a, quota: {cpu: 1}, max-time: 1h, Requeue: " 3", PREEMPT: Yes, queue_pods: "Off"}`))
	shared := parsed(t, "p: {namespaces: a, quota: {x.io/gpu: &t {B: 2, A: 1}}}\nq: {namespaces: b, quota: {x.io/gpu: *t}}")
	require.Equal(t, 2, strings.Count(shared, `[{"Type":"B","Amount":"2"},{"Type":"A","Amount":"1"}]`))
}

func TestEveryQuantityOfKubernetesIsTaken(t *testing.T) {
	for text, want := range map[string]string{
		"1.2Ti": "1319413953332", "62.8Gi": "67430986548", "129e6": "129e6", "1E+3": "1e3", "1Ei": "1Ei", ".5Gi": "512Mi", "128974848000m": "128974848", "256": "256",
	} {
		require.Contains(t, parsed(t, fmt.Sprintf("q: {namespaces: a, quota: {memory: %s}}", text)), `"memory":"`+want+`"`, text)
	}
}

func TestBadQueuesNameTheirCause(t *testing.T) {
	with := func(fields string) string { return "q: {namespaces: [a], quota: {cpu: 1}, " + fields + "}" }
	quota := func(entries string) string { return "q: {namespaces: [a], quota: {" + entries + "}}" }
	for text, want := range map[string]string{
		"research": "not a map",
		"Big One: {namespaces: [a], quota: {cpu: 1}}":  "not a name",
		"q: {namespace: [a], quota: {cpu: 1}}":         "did you mean namespaces?",
		"q: {quota: {cpu: 1}}":                         "in queue q, namespaces names none",
		"q: {namespaces: [a]}":                         "quota does not name",
		"q: {namespaces: [A_], quota: {cpu: 1}}":       "not the name of a namespace",
		"q: {namespaces: [*], quota: {cpu: 1}}":        `needs quotes, as in "*"`,
		"q: {namespaces: [kubeflow], quota: {cpu: 1}}": "never queued",
		"q:\n\tnamespaces: [a]":                        "line 2 is indented with a tab",
		with("") + "\n" + with(""):                     `"q" is given twice`,
		quota("gpu: 1"):                                "not a resource",
		quota("requests.nvidia.com/gpu: 1"):            "not a resource",
		quota("cpu: 1, cpu: 2"):                        `"cpu" is given twice`,
		quota("cpu: -1"):                               "not a quantity",
		quota("cpu: "):                                 "not a quantity",
		quota("cpu: eight"):                            `in queue q, the quota of cpu, "eight", is not a quantity; write digits`,
		quota("cpu: 1e999999999"):                      "not a quantity",
		quota("cpu: {fast: 1}"):                        "cpu has no types",
		quota("nvidia.com/gpu: 0.5"):                   "is a fraction; give a whole number",
		quota("nvidia.com/gpu: {L4: 1.5}"):             "the quota of L4",
		quota("nvidia.com/gpu: {L4: 1, L4: 2}"):        `"L4" is given twice`,
		quota("nvidia.com/gpu: {NVIDIA L4: 1}"):        "not the value of a node label",
		quota("nvidia.com/gpu: {}"):                    "names no type",
		with("borrow: maybe"):                          "neither true nor false",
		with("borrow: {cpus: 1}"):                      "did you mean cpu?",
		with("weigth: 2"):                              "did you mean weight?",
		with("weight: heavy"):                          "is not 0 or a number",
		with("max-time: 48"):                           "has no unit",
		with("max-time: soon"):                         "in queue q, max-time is not a duration such as 48h",
		with("max-time: 1h, max_time: 2h"):             "max-time is given twice",
		with("preempt: low"):                           "in queue q, preempt is neither true nor false",
		with("queue-pods: [a]"):                        "in queue q, queue-pods is neither true nor false",
		with("requeue: 2"):                             "in queue q, requeue is set without max-time; add max-time",
		with("max-time: 1h, requeue: true"):            `in queue q, requeue, "true", is not a count; write how often`,
		with("max-time: 1h, requeue: -1"):              "from 0 to 1000",
		with("max-time: 1h, requeue: 1.5"):             "is not a count",
		with("hold: 1"):                                "hold is neither true nor false",

		"q: {namespaces: a, quota: {cpu: 1}}\nr: {namespaces: [b, a], quota: {cpu: 1}}": "a is in both q and r",
	} {
		_, err := configtest.Parse(t, configtest.Options{"queues": text})
		require.ErrorContains(t, err, want, text)
	}
}

func TestPlacement(t *testing.T) {
	const node = "kubernetes.io/hostname"
	for text, want := range map[string][]string{
		"": nil, " Node\n": {node}, node: {node}, "a.io/zone, a.io/rack,node": {"a.io/zone", "a.io/rack", node}, "- rack\n": {"rack", node},
		"false": nil, "Off": nil, "none\n": nil, "{zone,rack,node}": {"zone", "rack", node}, "[zone, rack]": {"zone", "rack", node},
	} {
		c, err := configtest.Parse(t, configtest.Options{"placement": text})
		require.NoError(t, err, text)
		require.Equal(t, want, c.Placement, text)
	}
	for text, want := range map[string]string{
		"node,rack": "must come last", "rack,rack": "given twice", "rack=1": "not the key of a label",
		"true": "write node", "{rack: 2, zone: 1}": "separate the names with commas, in their order",
	} {
		_, err := configtest.Parse(t, configtest.Options{"placement": text})
		require.ErrorContains(t, err, want, text)
	}
}

func TestKeysStayAsTheyAreWritten(t *testing.T) {
	const merged = `
null: {namespaces: [a], quota: {nvidia.com/gpu: &types {L4: 1, H100: 2, A100: 3}}}
other: {namespaces: [b], quota: {nvidia.com/gpu: {T4: 4, <<: *types, H100: 5}}}`
	const writtenOut = `
"null": {namespaces: [a], quota: {nvidia.com/gpu: {L4: 1, H100: 2, A100: 3}}}
other: {namespaces: [b], quota: {nvidia.com/gpu: {T4: 4, L4: 1, H100: 5, A100: 3}}}`
	require.Equal(t, parsed(t, writtenOut), parsed(t, merged))
	require.Contains(t, parsed(t, merged), `"Name":"null"`)
}
