package capture

// LakeDriver is the ToDriver of a capture whose copy is Parquet files.
const LakeDriver = "parquet"
