package script

import (
	"errors"
	"fmt"
	"os/exec"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A processTree is one run of the command, with the processes that it starts.
// They are in a job object, which kills them when its only handle is closed. So
// they cannot overlap the next run, even if this process is killed.
//
// The job allows no breakaway, since Cygwin's and Git's shells would use that
// for every child.
type processTree struct{ job windows.Handle }

// startTree starts cmd. It needs no lock file.
func startTree(cmd *exec.Cmd, _ string) (*processTree, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, fmt.Errorf("creating its job object: %w", err)
	}
	t := &processTree{job: job}
	if err := t.start(cmd); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *processTree) start(cmd *exec.Cmd) error {
	if err := t.setLimits(windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE); err != nil {
		return fmt.Errorf("setting up its job object: %w", err)
	}
	// The command must not run, or start a child, before it is in the job.
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := t.assignAndResume(uint32(cmd.Process.Pid)); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return fmt.Errorf("putting it in a job object: %w", err)
	}
	return nil
}

func (t *processTree) setLimits(flags uint32) error {
	var info windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	info.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&info)), uint32(unsafe.Sizeof(info)))
	return err
}

// ntResumeProcess stands in for ResumeThread, since os/exec closes the thread's handle.
var ntResumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

func (t *processTree) assignAndResume(pid uint32) error {
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	process, err := windows.OpenProcess(access, false, pid)
	if err != nil {
		return err
	}
	defer windows.CloseHandle(process)
	if err := errors.Join(ntResumeProcess.Find(), windows.AssignProcessToJobObject(t.job, process)); err != nil {
		return err
	}
	if status, _, _ := ntResumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

// terminate has no signal to send. The command shares the console, and so gets its Ctrl-C.
func (*processTree) terminate() {}

// killedStatus is what a shell shows after SIGKILL. Unlike 1, nobody gives it to --reject-status.
const killedStatus = 137

func (t *processTree) kill() { _ = windows.TerminateJobObject(t.job, killedStatus) }

// detach lets the processes that are left live on, beside later runs.
func (t *processTree) detach() { _ = t.setLimits(0) }

func (t *processTree) close() { windows.CloseHandle(t.job) }
