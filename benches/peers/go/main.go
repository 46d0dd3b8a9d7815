// The workloads of src/workload.rs for Go. The argument is a row's key.
package main

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"
)

const (
	yieldCount = 5_000_000
	spawnCount = 500_000
	tripCount  = 500_000
	patience   = 10 * time.Second
)

var response = []byte("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")

func nanosEach(start time.Time, count int) float64 {
	return float64(time.Since(start).Nanoseconds()) / float64(count)
}

func yields(tasks int) float64 {
	var start time.Time
	var group sync.WaitGroup
	for range tasks {
		group.Go(func() {
			start = time.Now()
			for range yieldCount / tasks {
				runtime.Gosched()
			}
		})
	}
	group.Wait()
	return nanosEach(start, yieldCount)
}

func spawns(batch int) float64 {
	start, results := time.Now(), make([]int, batch)
	var group sync.WaitGroup
	for range spawnCount / batch {
		group.Add(batch)
		for number := range batch {
			go func() {
				results[number] = number
				group.Done()
			}()
		}
		group.Wait()
	}
	return nanosEach(start, spawnCount)
}

// With a timeout, each receiver reuses one timer.
func receiver(from chan int, timeout bool) func() int {
	if !timeout {
		return func() int { return <-from }
	}
	timer := time.NewTimer(patience)
	return func() int {
		timer.Reset(patience)
		select {
		case number := <-from:
			return number
		case <-timer.C:
			panic("timed out")
		}
	}
}

func roundTrips(timeout bool) float64 {
	ping, pong := make(chan int, 1), make(chan int, 1)
	pinged, ponged := receiver(ping, timeout), receiver(pong, timeout)
	go func() {
		for {
			pong <- pinged()
		}
	}()
	start := time.Now()
	for number := range tripCount {
		ping <- number
		if ponged() != number {
			panic("wrong reply")
		}
	}
	return nanosEach(start, tripCount)
}

func serve() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	for {
		connection, err := listener.Accept()
		if err != nil {
			panic(err)
		}
		go func() {
			defer connection.Close()
			buffer := make([]byte, 1024)
			for {
				if _, err := connection.Read(buffer); err != nil {
					return
				}
				connection.Write(response)
			}
		}()
	}
}

func footprint() (bytes float64) {
	status, _ := os.ReadFile("/proc/self/status")
	for _, field := range []string{"VmRSS:", "VmPTE:"} {
		var kibibytes float64
		_, rest, _ := strings.Cut(string(status), field)
		fmt.Sscan(rest, &kibibytes)
		bytes += kibibytes * 1024
	}
	return bytes
}

func memory(tasks int) float64 {
	before := footprint()
	for range tasks {
		go time.Sleep(patience)
	}
	time.Sleep(patience / 50)
	return (footprint() - before) / float64(tasks)
}

func main() {
	runtime.GOMAXPROCS(1)
	switch key := os.Args[1]; key {
	case "yield-100":
		fmt.Println(yields(100))
	case "yield-10k":
		fmt.Println(yields(10_000))
	case "spawn-1":
		fmt.Println(spawns(1))
	case "spawn-100":
		fmt.Println(spawns(100))
	case "spawn-10k":
		fmt.Println(spawns(10_000))
	case "trip", "trip-timeout":
		fmt.Println(roundTrips(key == "trip-timeout"))
	case "serve-100", "serve-2k":
		serve()
	case "memory":
		fmt.Println(memory(20_000))
	default:
		panic("Go is not in the row " + key)
	}
}
