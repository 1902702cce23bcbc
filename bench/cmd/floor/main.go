//go:build linux

// Command floor does only what no durable, replicated call can avoid: it takes a
// record, has it synced on a majority of one or three nodes, and answers. It has no
// elections, table, history or access control, so its rate is the machine's limit.
//
// A client sends a record and gets one back. The leader sends its followers runs
// of records, and each follower answers with how many bytes it has synced so far.
package main

import (
	"encoding/binary"
	"flag"
	"io"
	"log"
	"net"
	"os"
	"strings"
	"syscall"
)

const (
	// recordBytes is about the size of an Acquire.
	recordBytes = 96
	// logBytes are written beforehand and then reused, so that a sync changes no metadata.
	logBytes = 8 << 20
	// maxGroup is more than the benchmark has callers.
	maxGroup = 1024
)

func main() {
	addr := flag.String("listen", "", "`address` for clients, or for the leader")
	path := flag.String("log", "", "`file` to write")
	followers := flag.String("followers", "", "the two followers' `addresses`, or none")
	follows := flag.Bool("follow", false, "be a follower")
	flag.Parse()
	disk := openLog(*path)
	listener, err := net.Listen("tcp", *addr)
	check(err)
	if *follows {
		leader, err := listener.Accept()
		check(err)
		follow(leader, disk)
	}
	l := &leader{disk: disk, waiting: make(chan net.Conn, maxGroup), synced: make(chan uint64, maxGroup)}
	for addr := range strings.FieldsSeq(*followers) {
		l.connect(addr)
	}
	go l.commit()
	for {
		client, err := listener.Accept()
		check(err)
		go l.serve(client)
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

type logFile struct {
	*os.File
	// written counts every byte that has been appended.
	written uint64
}

func openLog(path string) *logFile {
	check(os.WriteFile(path, make([]byte, logBytes+maxGroup*recordBytes), 0o600))
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(err)
	check(file.Sync())
	return &logFile{File: file}
}

func (f *logFile) append(records []byte) {
	_, err := f.WriteAt(records, int64(f.written%logBytes))
	check(err)
	check(syscall.Fdatasync(int(f.Fd())))
	f.written += uint64(len(records))
}

func follow(leader net.Conn, disk *logFile) {
	for arrived := make([]byte, maxGroup*recordBytes); ; {
		n, err := leader.Read(arrived)
		check(err)
		disk.append(arrived[:n])
		check(binary.Write(leader, binary.BigEndian, disk.written))
	}
}

type leader struct {
	disk      *logFile
	followers []net.Conn
	waiting   chan net.Conn
	// synced has the counts of either follower. One of them makes a majority.
	synced chan uint64
}

func (l *leader) connect(addr string) {
	follower, err := net.Dial("tcp", addr)
	for err != nil { // It is starting too.
		follower, err = net.Dial("tcp", addr)
	}
	l.followers = append(l.followers, follower)
	go func() {
		for {
			var count uint64
			check(binary.Read(follower, binary.BigEndian, &count))
			l.synced <- count
		}
	}()
}

func (l *leader) serve(client net.Conn) {
	for record := make([]byte, recordBytes); ; l.waiting <- client {
		if _, err := io.ReadFull(client, record); err != nil {
			return
		}
	}
}

// commit gives all the calls that are waiting one write and one message.
func (l *leader) commit() {
	records := make([]byte, maxGroup*recordBytes)
	for group := make([]net.Conn, 0, maxGroup); ; {
		for group = append(group[:0], <-l.waiting); len(l.waiting) > 0 && len(group) < maxGroup; {
			group = append(group, <-l.waiting)
		}
		entry := records[:len(group)*recordBytes]
		for _, follower := range l.followers {
			_, err := follower.Write(entry)
			check(err)
		}
		l.disk.append(entry)
		for majority := l.followers == nil; !majority; {
			majority = <-l.synced >= l.disk.written
		}
		for _, client := range group {
			_, _ = client.Write(records[:recordBytes]) // It may have gone.
		}
	}
}
