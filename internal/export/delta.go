package export

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"cdc/internal/export/internal/datafile"
	"cdc/internal/export/internal/store"
	"cdc/internal/fault"
)

// deltaTypes has the kinds that Delta Lake knows. In a lake with --delta the others are text.
var deltaTypes = map[datafile.Kind]string{
	datafile.Boolean: "boolean", datafile.Int32: "integer", datafile.Int64: "long", datafile.Float: "float", datafile.Double: "double",
	datafile.Decimal: "decimal", datafile.Date: "date", datafile.Timestamp: "timestamp_ntz", datafile.Timestamptz: "timestamp",
	datafile.Bytes: "binary", datafile.Text: "string",
}

// deltaLog is what the writer knows of a folder's _delta_log. The table is the folder's rows, so it only ever gains files and columns.
type deltaLog struct {
	ID     string
	Fields int // how many of the folder's its schema has
	Next   int // the first version that may be free
}

// deltaCommit is one file of such a log. Its content is fixed with the lake's commit, so a later run can tell whether it was written.
type deltaCommit struct {
	Folder  string
	Version int // the first to try
	Content string
}

// The actions of https://github.com/delta-io/delta/blob/master/PROTOCOL.md that an append needs.
type (
	deltaAction struct {
		CommitInfo *deltaInfo     `json:"commitInfo,omitempty"`
		Protocol   *deltaProtocol `json:"protocol,omitempty"`
		MetaData   *deltaMetaData `json:"metaData,omitempty"`
		Add        *deltaAdd      `json:"add,omitempty"`
	}
	deltaInfo struct {
		Timestamp  int64  `json:"timestamp"`
		Operation  string `json:"operation"`
		EngineInfo string `json:"engineInfo"`
	}
	deltaProtocol struct {
		MinReaderVersion int      `json:"minReaderVersion"`
		MinWriterVersion int      `json:"minWriterVersion"`
		ReaderFeatures   []string `json:"readerFeatures,omitempty"`
		WriterFeatures   []string `json:"writerFeatures,omitempty"`
	}
	deltaMetaData struct {
		ID               string      `json:"id"`
		Format           deltaFormat `json:"format"`
		SchemaString     string      `json:"schemaString"`
		PartitionColumns [0]string   `json:"partitionColumns"`
		Configuration    struct{}    `json:"configuration"`
	}
	deltaFormat struct {
		Provider string   `json:"provider"`
		Options  struct{} `json:"options"`
	}
	deltaAdd struct {
		Path             string   `json:"path"`
		PartitionValues  struct{} `json:"partitionValues"`
		Size             int64    `json:"size"`
		ModificationTime int64    `json:"modificationTime"`
		DataChange       bool     `json:"dataChange"`
		Stats            string   `json:"stats"`
	}
	deltaField struct {
		Name     string          `json:"name"`
		Type     json.RawMessage `json:"type"`
		Nullable bool            `json:"nullable"`
		Metadata struct{}        `json:"metadata"`
	}
)

// passCheckpoints moves each log's next version past another writer's checkpoint.
// That writer may have cleared away the versions before it, and no reader would look at one that was written there.
func (l *Lake) passCheckpoints(ctx context.Context) error {
	folders := map[string]*folder{}
	for _, file := range l.files {
		folders[file.part.Folder] = l.state.Folders[file.part.Folder]
	}
	return each(ctx, slices.Collect(maps.Values(folders)), func(ctx context.Context, f *folder) error {
		name := f.name + "/_delta_log/_last_checkpoint"
		content, _, err := l.store.Read(ctx, name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err != nil {
			return err
		}
		var checkpoint struct {
			Version int `json:"version"`
		}
		if err := json.Unmarshal(content, &checkpoint); err != nil { // its writer may be in the middle of it
			return fault.Transient("cannot read %s/%s: %w", l.store.Root(), name, err)
		}
		f.Delta.Next = max(f.Delta.Next, checkpoint.Version+1)
		return nil
	})
}

// planDeltaCommits gives each folder that has new files one version of its log.
func (l *Lake) planDeltaCommits() (commits []deltaCommit) {
	now := time.Now().UnixMilli()
	places := map[string]int{}
	for _, file := range l.files {
		name := file.part.Folder
		if _, known := places[name]; !known {
			f := l.state.Folders[name]
			info := deltaAction{CommitInfo: &deltaInfo{now, "WRITE", "cdc"}}
			places[name], commits = len(commits), append(commits, deltaCommit{name, f.Delta.Next, info.line() + f.describeToDelta()})
		}
		add := deltaAdd{Path: file.name(), Size: file.size, ModificationTime: now, DataChange: true, Stats: fmt.Sprintf(`{"numRecords":%d}`, file.written)}
		commits[places[name]].Content += deltaAction{Add: &add}.line()
	}
	return commits
}

func (a deltaAction) line() string { return asJSON(a) + "\n" }

func asJSON[T deltaAction | []deltaField](value T) string {
	encoded, _ := json.Marshal(value) // these types always encode
	return string(encoded)
}

// describeToDelta returns the actions that bring the log's schema up to date, if it is not.
func (f *folder) describeToDelta() (actions string) {
	log := &f.Delta
	if log.ID != "" && log.Fields == len(f.Fields) {
		return ""
	}
	// A timestamp without a zone needs newer readers, so only a table that has one asks for them.
	zoneless := slices.IndexFunc(f.Fields, func(known field) bool { return known.Type.Kind == datafile.Timestamp })
	if features := []string{"timestampNtz"}; zoneless >= log.Fields {
		actions = deltaAction{Protocol: &deltaProtocol{3, 7, features, features}}.line()
	} else if log.ID == "" {
		actions = deltaAction{Protocol: &deltaProtocol{MinReaderVersion: 1, MinWriterVersion: 2}}.line()
	}
	if log.ID == "" {
		log.ID = uuid.NewString()
	}
	log.Fields = len(f.Fields)

	var fields []deltaField
	for _, known := range f.Fields {
		fields = append(fields, deltaField{Name: known.Name, Type: deltaType(known.Type), Nullable: true})
	}
	for _, own := range ownFields {
		fields = append(fields, deltaField{Name: own.Name, Type: deltaType(own.Type), Nullable: true})
	}
	metaData := deltaMetaData{ID: log.ID, Format: deltaFormat{Provider: "parquet"}, SchemaString: `{"type":"struct","fields":` + asJSON(fields) + "}"}
	return actions + deltaAction{MetaData: &metaData}.line()
}

func deltaType(t datafile.Type) json.RawMessage {
	name := deltaTypes[t.Kind]
	if t.Kind == datafile.Decimal {
		name = fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	if t.List {
		return fmt.Appendf(nil, `{"type":"array","elementType":%q,"containsNull":true}`, name)
	}
	return fmt.Appendf(nil, "%q", name)
}

// appendToDeltaLog passes over the versions that others have written, such as a compaction's.
func (l *Lake) appendToDeltaLog(ctx context.Context, commit deltaCommit) error {
	for version := commit.Version; ; version++ {
		_, err := l.store.Create(ctx, fmt.Sprintf("%s/_delta_log/%020d.json", commit.Folder, version), []byte(commit.Content))
		if err == nil {
			l.state.Folders[commit.Folder].Delta.Next = version + 1
		}
		if !errors.Is(err, store.ErrTaken) {
			return err
		}
	}
}
