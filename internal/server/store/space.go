package store

// Space is the room on the disk that holds a data directory, in bytes.
type Space struct {
	// Free is what this user may still write.
	Free, Size uint64
}

// Low returns the free space below which an operator should be warned: a tenth
// of the disk, within bounds that suit what a node writes.
func (s Space) Low() uint64 {
	const least, most = 256 << 20, 10 << 30
	return min(max(s.Size/10, least), most, s.Size/2)
}

// Space measures the directory's disk.
func (s *Store) Space() (Space, error) {
	usage, err := s.dir.fs.GetDiskUsage(s.dir.path)
	return Space{Free: usage.AvailBytes, Size: usage.TotalBytes}, err
}
