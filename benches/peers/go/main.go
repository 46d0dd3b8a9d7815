// The workloads of src/rows.rs for Go. The argument is a row's key.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
	"unsafe"
)

const patience = time.Hour

var response = []byte("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")

// Reads the next slice's steps. A raw call keeps the other goroutines from running meanwhile.
func nextSlice() (steps int) {
	var line [32]byte
	for {
		length, _, errno := syscall.RawSyscall(syscall.SYS_READ, 0, uintptr(unsafe.Pointer(&line)), 32)
		if errno == syscall.EINTR {
			continue
		}
		if errno != 0 || length == 0 {
			os.Exit(0)
		}
		fmt.Sscan(string(line[:length]), &steps)
		return steps
	}
}

// `work` returns how many steps it took.
func slices(work func(steps int) int) {
	for {
		steps := nextSlice()
		start := time.Now()
		steps = work(steps)
		fmt.Println(float64(time.Since(start).Nanoseconds()) / float64(steps))
	}
}

func yields(tasks int) {
	count := 0
	for range tasks - 1 {
		go func() {
			for {
				runtime.Gosched()
				count++
			}
		}()
	}
	slices(func(steps int) int {
		for count = 0; count < steps; count++ {
			runtime.Gosched()
		}
		return count
	})
}

func spawns(batch int) {
	results := make([]int, batch)
	var group sync.WaitGroup
	slices(func(steps int) int {
		for range steps / batch {
			group.Add(batch)
			for number := range batch {
				go func() {
					results[number] = number
					group.Done()
				}()
			}
			group.Wait()
		}
		return steps
	})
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

func roundTrips(timeout bool) {
	ping, pong := make(chan int, 1), make(chan int, 1)
	pinged, ponged := receiver(ping, timeout), receiver(pong, timeout)
	go func() {
		for {
			pong <- pinged()
		}
	}()
	slices(func(steps int) int {
		for number := range steps {
			ping <- number
			if ponged() != number {
				panic("wrong reply")
			}
		}
		return steps
	})
}

func listen() net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr().(*net.TCPAddr).Port)
	return listener
}

func serveHTTP() {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /{$}", func(reply http.ResponseWriter, _ *http.Request) {
		reply.Header().Set("Content-Type", "text/plain; charset=utf-8")
		io.WriteString(reply, "hello")
	})
	panic(http.Serve(listen(), routes))
}

func serve() {
	listener := listen()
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
	nextSlice()
	before := footprint()
	for range tasks {
		go time.Sleep(patience)
	}
	time.Sleep(200 * time.Millisecond)
	return (footprint() - before) / float64(tasks)
}

func main() {
	runtime.GOMAXPROCS(1)
	switch key := os.Args[1]; key {
	case "yield-100":
		yields(100)
	case "yield-10k":
		yields(10_000)
	case "spawn-one":
		spawns(1)
	case "spawn-100":
		spawns(100)
	case "spawn-10k":
		spawns(10_000)
	case "trip-plain", "trip-timeout":
		roundTrips(key == "trip-timeout")
	case "serve-100", "serve-1500", "serve-2000":
		serve()
	case "http-100", "http-1500":
		serveHTTP()
	case "memory":
		fmt.Println(memory(20_000))
	default:
		panic("Go is not in the row " + key)
	}
}
