package condition

// A Reason names a kind of finding.
type Reason struct {
	Area Area
	Name string
}

// An Area is what a finding is about.
type Area string

// The areas.
const (
	Options      Area = "options"
	Cluster      Area = "cluster"
	Controller   Area = "controller"
	Integrations Area = "integrations"
)

// Reasons lists them all, so that a test can demand words for each.
var Reasons []Reason

func (a Area) reason(name string) Reason {
	Reasons = append(Reasons, Reason{a, name})
	return Reason{a, name}
}

// About options.
var (
	InvalidOption           = Options.reason("InvalidOption")
	OptionNeedsCRD          = Options.reason("OptionNeedsCRD")
	OptionNeedsNamespace    = Options.reason("OptionNeedsNamespace")
	OptionNeedsAPI          = Options.reason("OptionNeedsAPI")
	OptionNeedsKubernetes   = Options.reason("OptionNeedsKubernetes")
	OptionNamesNoDeployment = Options.reason("OptionNamesNoDeployment")
	OptionRefused           = Options.reason("OptionRefused")
	TwoCertificateSources   = Options.reason("TwoCertificateSources")
	MissingPullSecret       = Options.reason("MissingPullSecret")
	RatesAdjusted           = Options.reason("RatesAdjusted")
	NotAccepting            = Options.reason("NotAccepting")
	RuntimeInUse            = Options.reason("RuntimeInUse")
	NodesMismatch           = Options.reason("NodesMismatch")
	QueueOnHold             = Options.reason("QueueOnHold")
	QueueMoving             = Options.reason("QueueMoving")
	QueueRetired            = Options.reason("QueueRetired")
	NamespaceUnqueued       = Options.reason("NamespaceUnqueued")
	PlacementWithoutQueues  = Options.reason("PlacementWithoutQueues")
	ImageHeldBack           = Options.reason("ImageHeldBack")
	KindNotQueued           = Options.reason("KindNotQueued")
)

// About the cluster, and others in it.
var (
	KubernetesTooOld     = Cluster.reason("KubernetesTooOld")
	ExternalOwner        = Cluster.reason("ExternalOwner")
	UsingExternal        = Cluster.reason("UsingExternal")
	ExternalTooOld       = Cluster.reason("ExternalTooOld")
	NameClash            = Cluster.reason("NameClash")
	UsersObject          = Cluster.reason("UsersObject")
	OtherProjectsCRD     = Cluster.reason("OtherProjectsCRD")
	StoredVersion        = Cluster.reason("StoredVersion")
	Terminating          = Cluster.reason("Terminating")
	CRDNotServed         = Cluster.reason("CRDNotServed")
	AwaitingNamespace    = Cluster.reason("AwaitingNamespace")
	Purged               = Cluster.reason("Purged")
	Unguarded            = Cluster.reason("Unguarded")
	JujuLabelsGuarded    = Cluster.reason("JujuLabelsGuarded")
	JujuLabelsUnguarded  = Cluster.reason("JujuLabelsUnguarded")
	JujuLabelsNoPolicies = Cluster.reason("JujuLabelsNoPolicies")
	UnfinishedJobs       = Cluster.reason("UnfinishedJobs")
	QueuedJobs           = Cluster.reason("QueuedJobs")
	ExternalLacks        = Cluster.reason("ExternalLacks")
	ExternalUnread       = Cluster.reason("ExternalUnread")
	MostNodesLost        = Cluster.reason("MostNodesLost")
	// Failed is a request that failed, with Err.
	Failed         = Cluster.reason("Failed")
	Contested      = Cluster.reason("Contested")
	LeadershipLost = Cluster.reason("LeadershipLost")
)

// About a controller.
var (
	Applying   = Controller.reason("Applying")
	RollingOut = Controller.reason("RollingOut")
	// Checking is a wait that says nothing yet.
	Checking           = Controller.reason("Checking")
	AwaitingLease      = Controller.reason("AwaitingLease")
	AwaitingPod        = Controller.reason("AwaitingPod")
	PodFault           = Controller.reason("PodFault")
	NotReady           = Controller.reason("NotReady")
	Unresponsive       = Controller.reason("Unresponsive")
	NoLeader           = Controller.reason("NoLeader")
	NotReconciling     = Controller.reason("NotReconciling")
	InvalidJobs        = Controller.reason("InvalidJobs")
	ProbeRefused       = Controller.reason("ProbeRefused")
	JobRefused         = Controller.reason("JobRefused")
	WebhookUnreachable = Controller.reason("WebhookUnreachable")
	NoRuntime          = Controller.reason("NoRuntime")
	NoUnitImage        = Controller.reason("NoUnitImage")
	AwaitingManager    = Controller.reason("AwaitingManager")
	ManagerBehind      = Controller.reason("ManagerBehind")
	ManagerFails       = Controller.reason("ManagerFails")
)

// About integrations.
var (
	TLSSecretMissing    = Integrations.reason("TLSSecretMissing")
	CertificateUnusable = Integrations.reason("CertificateUnusable")
	CertificatePending  = Integrations.reason("CertificatePending")
	CertificateRefused  = Integrations.reason("CertificateRefused")
	CertificateRevoked  = Integrations.reason("CertificateRevoked")
	CertificateExpiring = Integrations.reason("CertificateExpiring")
	NoMeshCRD           = Integrations.reason("NoMeshCRD")
	NoPebble            = Integrations.reason("NoPebble")
	AwaitingToken       = Integrations.reason("AwaitingToken")
	BadRelationData     = Integrations.reason("BadRelationData")
	UnreadableRelation  = Integrations.reason("UnreadableRelation")
	SidecarIdle         = Integrations.reason("SidecarIdle")
	SidecarRunning      = Integrations.reason("SidecarRunning")
)
