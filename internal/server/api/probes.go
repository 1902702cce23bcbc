package api

import (
	"context"
	"fmt"
	"net/http"

	"connectrpc.com/connect"
	"connectrpc.com/grpchealth"

	"github.com/tenure-lease/tenure/internal/gen/tenurev1/tenurev1connect"
)

func (s *Server) healthz(w http.ResponseWriter, _ *http.Request) { probe(w, s.service.Stopped()) }

func (s *Server) readyz(w http.ResponseWriter, _ *http.Request) { probe(w, s.service.Problem()) }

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
		return nil, connect.NewError(connect.CodeNotFound, fmt.Errorf("service is %.100q: give %s, or leave it out", req.Service, tenurev1connect.LeaseServiceName))
	}
	if s.service.Problem() != "" {
		return &grpchealth.CheckResponse{Status: grpchealth.StatusNotServing}, nil
	}
	return &grpchealth.CheckResponse{Status: grpchealth.StatusServing}, nil
}
