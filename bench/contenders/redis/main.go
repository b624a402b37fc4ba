// Command redis does the job with a Redis stream as the durable queue, and a
// consumer that applies batches to bbolt. The driver starts the server.
package main

import (
	"context"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/localhandoff/handoff/bench/internal/boltstore"
	"github.com/localhandoff/handoff/bench/internal/peer"
	"github.com/localhandoff/handoff/bench/internal/worker"
)

const (
	stream, group, channel = "ops", "receiver", "results"

	// The server syncs for each XACK, so they are saved up.
	ackEvery = 100 * time.Millisecond
)

var ctx = context.Background()

func main() {
	commands := worker.Sending(send)
	commands[worker.Receive], commands[worker.Count] = receive, boltstore.Count
	worker.Serve(commands)
}

func dial(dir string) *redis.Client {
	socket := filepath.Join(dir, "redis.sock")
	worker.Until(func() bool {
		conn, err := net.Dial("unix", socket)
		return err == nil && conn.Close() == nil
	})
	options := redis.Options{Network: "unix", Addr: socket, Protocol: 2, ReadTimeout: time.Minute}
	options.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(&options)
}

func send(setup worker.Setup) worker.Sender {
	client := dial(setup.Dir)
	answers := client.Subscribe(ctx, channel)
	worker.Must(answers.Receive(ctx))
	var callers sync.Map // by ID
	go func() {
		for {
			answer := worker.Must(answers.ReceiveMessage(ctx)).Payload
			if caller, ok := callers.LoadAndDelete(answer[:worker.IDSize]); ok {
				caller.(chan uint64) <- worker.Number([]byte(answer[worker.IDSize:]))
			}
		}
	}()
	add := peer.Group(func(ops []*peer.Op) {
		worker.Must(client.Pipelined(ctx, func(p redis.Pipeliner) error {
			for _, op := range ops {
				p.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []any{"op", append(op.ID, op.Payload...)}})
			}
			return nil
		}))
	})
	return worker.Sender{
		Call: func(id, payload []byte) uint64 {
			op, result := peer.NewOp(id, payload), make(chan uint64, 1)
			callers.Store(string(op.ID), result)
			add(op)
			return <-result
		},
		Pending: func() int {
			info := worker.Must(client.XInfoGroups(ctx, stream).Result())[0]
			return int(info.Lag + info.Pending)
		},
	}
}

func receive(r worker.Request) worker.Reply {
	client, db := dial(r.Dir), boltstore.Open(r.Dir, boltstore.Inbox)
	worker.Check(client.XGroupCreateMkStream(ctx, stream, group, "0").Err())
	var applied peer.Later[string]
	go func() {
		next := redis.XReadGroupArgs{Group: group, Consumer: group, Streams: []string{stream, ">"}, Count: peer.MaxBatch}
		for {
			entries := worker.Must(client.XReadGroup(ctx, &next).Result())[0].Messages
			ops, marks := make([]*peer.Op, len(entries)), make([]string, len(entries))
			for i, entry := range entries {
				data := []byte(entry.Values["op"].(string))
				ops[i], marks[i] = peer.NewOp(data[:worker.IDSize:worker.IDSize], data[worker.IDSize:]), entry.ID
			}
			boltstore.Apply(db, ops)
			worker.Must(client.Pipelined(ctx, func(p redis.Pipeliner) error {
				for _, op := range ops {
					p.Publish(ctx, channel, append(op.ID, worker.Key(op.Result)...))
				}
				return nil
			}))
			applied.Add(marks...)
		}
	}()
	go func() {
		for range time.Tick(ackEvery) {
			if marks := applied.Take(); marks != nil {
				worker.Check(client.XAck(ctx, stream, group, marks...).Err())
			}
		}
	}()
	return worker.Reply{}
}
