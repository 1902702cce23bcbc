package api

import (
	"context"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
	"github.com/tenure-lease/tenure/internal/server/protoconv"
)

// stopped returns why the node's core no longer runs, or nothing.
func (s *Server) stopped() string {
	select {
	case <-s.engine.Done():
		return "stopped: the node is exiting, and its log says why"
	default:
		return ""
	}
}

// problem returns the first stage at which a call would fail, or nothing.
func (s *Server) problem() string {
	if why := s.stopped(); why != "" {
		return why
	}
	return s.engine.View().Own.Problem
}

func (s *Server) healthz(w http.ResponseWriter, _ *http.Request) { probe(w, s.stopped()) }

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) { probe(w, s.problem()) }

func probe(w http.ResponseWriter, problem string) {
	w.Header().Set("Cache-Control", "no-store")
	if problem != "" {
		http.Error(w, problem, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}

// healthService is /readyz for gRPC.
type healthService struct{ *Server }

func (s healthService) Check(_ context.Context, req *grpchealth.CheckRequest) (*grpchealth.CheckResponse, error) {
	switch req.Service {
	case "", tenurev1connect.LeaseServiceName, tenurev1connect.AdminServiceName, tenurev1connect.BatchServiceName:
	default:
		return nil, protoconv.Errorf(connect.CodeNotFound, "service is %.100q: give %s, or leave it out", req.Service, tenurev1connect.LeaseServiceName)
	}
	if s.problem() != "" {
		return &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}, nil
	}
	return &grpchealth.CheckResponse{Status: grpchealth.StatusServing}, nil
}
