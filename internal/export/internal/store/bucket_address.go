package store

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"path"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/minio/minio-go/v7/pkg/s3utils"

	"cdc/internal/fault"
)

const amazon = "https://s3.amazonaws.com"

// openBucket reads s3://BUCKET/PREFIX?endpoint=URL&region=NAME. What that leaves out comes from the variables of AWS's tools.
// No message repeats the address, in which a user may have put a key.
func openBucket(address string) (Store, error) {
	place, query, _ := strings.Cut(address[len("s3://"):], "?")
	name, prefix, _ := strings.Cut(place, "/")
	if strings.Contains(name, ":") || s3utils.CheckValidBucketName(name) != nil {
		return nil, fault.New(fault.Usage, "--to has no bucket's name after s3://").
			Hint("write s3://BUCKET/PREFIX, with a server as ?endpoint=https://HOST, and keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	settings, err := url.ParseQuery(query)
	endpoint := cmp.Or(settings.Get("endpoint"), setting("AWS_ENDPOINT_URL_S3"), setting("AWS_ENDPOINT_URL"))
	region := cmp.Or(settings.Get("region"), setting("AWS_REGION"), setting("AWS_DEFAULT_REGION"))
	known := 0
	for _, name := range []string{"endpoint", "region"} {
		if len(settings[name]) == 1 && settings.Get(name) != "" {
			known++
		}
	}
	if err != nil || known < len(settings) {
		return nil, fault.New(fault.Usage, "--to takes only endpoint and region after its ?, each with one value").Hint("such as --to 's3://lake/shop?endpoint=http://localhost:9000'")
	}
	server, err := url.Parse(strings.TrimRight(cmp.Or(endpoint, amazon), "/"))
	if err != nil || server.Scheme != "http" && server.Scheme != "https" || server.Host == "" || server.String() != server.Scheme+"://"+server.Host {
		return nil, fault.New(fault.Usage, "the endpoint is not http://HOST[:PORT] or https://HOST[:PORT]").Hint("it comes from ?endpoint= in --to, else from AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL")
	}

	b := &bucket{name: name, prefix: path.Clean("/" + prefix)[1:]}
	var remembered []string
	if endpoint != "" {
		remembered = append(remembered, "endpoint="+server.String())
	}
	if region != "" {
		remembered = append(remembered, "region="+url.QueryEscape(region))
	}
	b.address = strings.TrimSuffix(b.Root()+"?"+strings.Join(remembered, "&"), "?")
	client, err := minio.New(server.Host, &minio.Options{
		Creds: credentials.New(&keyFinder{}), Secure: server.Scheme == "https", Region: region,
		MaxRetries: 1, // the caller repeats, for as long as --retry-for says
	})
	if err != nil {
		return nil, fault.New(fault.Usage, "the endpoint: %w", err)
	}
	b.client = minio.Core{Client: client}
	return b, nil
}

func setting(variable string) string { return strings.TrimSpace(os.Getenv(variable)) }

// keyFinder looks for credentials where AWS's tools do. The library's own chain would go on without any, and hide the reason.
type keyFinder struct{ found credentials.Provider }

func (k *keyFinder) Retrieve() (credentials.Value, error) { return k.RetrieveWithCredContext(nil) }

func (k *keyFinder) IsExpired() bool { return k.found == nil || k.found.IsExpired() }

func (k *keyFinder) RetrieveWithCredContext(context *credentials.CredContext) (credentials.Value, error) {
	if k.found != nil { // they have expired, and no other identity may take their place
		keys, err := k.found.RetrieveWithCredContext(context)
		if err != nil {
			return keys, fault.Transient("cannot renew the credentials for S3: %v", err)
		}
		return keys, nil
	}
	var reasons []error
	for _, provider := range keyProviders() {
		keys, err := provider.RetrieveWithCredContext(context)
		if err == nil && keys.AccessKeyID != "" && keys.SecretAccessKey != "" {
			k.found = provider
			return keys, nil
		}
		// An error in a profile can quote the line, with its key.
		if _, isRole := provider.(*credentials.IAM); isRole && err != nil {
			reasons = append(reasons, err)
		}
	}
	return credentials.Value{}, fault.New(fault.Usage, "%v", fault.Message(errors.Join(append([]error{errors.New("found no credentials for S3")}, reasons...)...))).
		Hint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE to a profile with keys, a credential_process or a current SSO login")
}

// keyProviders stops at the first place that the user has named, so that a mistake there does not lead to another identity.
func keyProviders() []credentials.Provider {
	profile := &credentials.FileAWSCredentials{}
	switch {
	case setting("AWS_ACCESS_KEY_ID")+setting("AWS_SECRET_ACCESS_KEY") != "":
		return []credentials.Provider{&credentials.Static{Value: credentials.Value{
			AccessKeyID: setting("AWS_ACCESS_KEY_ID"), SecretAccessKey: setting("AWS_SECRET_ACCESS_KEY"), SessionToken: setting("AWS_SESSION_TOKEN"),
			SignerType: credentials.SignatureV4,
		}}}
	case setting("AWS_PROFILE") != "":
		return []credentials.Provider{profile}
	case setting("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return []credentials.Provider{&credentials.IAM{Endpoint: setting("AWS_ENDPOINT_URL_STS")}}
	case setting("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI")+setting("AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return []credentials.Provider{profile, &credentials.IAM{}}
	case strings.EqualFold(setting("AWS_EC2_METADATA_DISABLED"), "true"):
		return []credentials.Provider{profile}
	}
	return []credentials.Provider{profile, &credentials.IAM{Endpoint: setting("AWS_EC2_METADATA_SERVICE_ENDPOINT")}}
}
