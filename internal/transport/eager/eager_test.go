package eager

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

func pair(t *testing.T) (*Socket, net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close(); far.Close() })
	s := New(near)
	s.Begin()
	return s, far
}

func TestWritesNeverWaitAndArriveInOrder(t *testing.T) {
	s, far := pair(t)
	sent := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	write := func(data []byte) {
		for len(data) > 0 {
			n, _ := s.Write(data[:min(len(data), 1+rand.N(9000))])
			data = data[n:]
		}
	}
	if write(sent[:len(sent)/2]); !s.Backlogged() {
		t.Fatal("the kernel took 16 MiB that nobody reads")
	}
	received, flushed := make(chan []byte), make(chan error)
	go func() { all, _ := io.ReadAll(far); received <- all }()
	go func() { flushed <- s.Flush() }()
	write(sent[len(sent)/2:])
	if first, second := <-flushed, s.Flush(); first != nil || second != nil || s.Backlogged() {
		t.Fatalf("flushing gave %v and %v", first, second)
	}
	if s.Close(); !bytes.Equal(<-received, sent) {
		t.Error("the bytes were changed")
	}
}

func TestFlushReportsWhatAWriteMet(t *testing.T) {
	s, _ := pair(t)
	s.Close()
	if _, err := s.Write([]byte("lost")); err != nil || !s.Backlogged() || s.Flush() == nil {
		t.Errorf("the write gave %v, and the flush no error", err)
	}
}
