// A service whose memory grows for two reasons: a static list, and a finalizer that waits for a lock.
// After each step it prints a line and waits for one. With the argument "corners", it sets up rarer cases instead.
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

namespace Shop;

class Session
{
    public readonly byte[] Cart = new byte[200];
}

static class Sessions
{
    public static readonly List<Session> All = new();
}

static class Journal
{
    static readonly object Gate = new();

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Write()
    {
        lock (Gate) { }
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Upload()
    {
        lock (Gate) Thread.Sleep(Timeout.Infinite);
    }
}

class Receipt
{
    public static volatile Thread Finalizer;
    public readonly byte[] Image = new byte[4000];

    ~Receipt()
    {
        Finalizer = Thread.CurrentThread;
        Journal.Write();
        GC.KeepAlive(this);
    }
}

static class Program
{
    static void Main(string[] arguments)
    {
        if (arguments is ["corners"])
        {
            Corners.Run();
            return;
        }
        Start("uploader", Journal.Upload);
        // The finalizer takes this receipt off its queue, and never gets further.
        Serve(1);
        GC.Collect();
        AwaitBlocked(() => Receipt.Finalizer);
        for (int i = 0; i < 4; i++) Start($"worker-{i}", Checkout);

        Serve(999);
        do
        {
            Console.WriteLine($"served {Sessions.All.Count}");
        } while (Console.ReadLine() != null && Serve(2000));
        // A process whose finalizer is blocked cannot exit.
        System.Diagnostics.Process.GetCurrentProcess().Kill();
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static bool Serve(int requests)
    {
        for (int i = 0; i < requests; i++)
        {
            Sessions.All.Add(new Session());
            _ = new Receipt();
        }
        return true;
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.NoOptimization)]
    static void Checkout() => Journal.Write();

    public static void Start(string name, ThreadStart work)
    {
        var thread = new Thread(work) { Name = name, IsBackground = true };
        thread.Start();
        AwaitBlocked(() => thread);
    }

    public static void AwaitBlocked(Func<Thread> thread)
    {
        while (thread()?.ThreadState.HasFlag(ThreadState.WaitSleepJoin) != true) Thread.Sleep(1);
    }
}

class Node { public Node Next; }
class Key { }
class Attached { }
class Pinned { }
class Local { }
class Weak { }

static class Corners
{
    static volatile Node Chain;
    static readonly Dictionary<string, Key[,]> Grid = new() { ["a"] = new Key[,] { { new(), new() } } };
    static readonly ConditionalWeakTable<Key, Attached> Table = new();
    static Weak[] Strong;
    static readonly long NotAReference = Environment.TickCount64;

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Fill()
    {
        for (int i = 0; i < 100_000; i++) Chain = new Node { Next = Chain };
        Table.Add(Grid["a"][0, 0], new Attached());
        GCHandle.Alloc(new Pinned());
        Strong = [new Weak()];
        GCHandle.Alloc(Strong[0], GCHandleType.Weak);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    public static void Run()
    {
        Fill();
        object first = new(), second = new();
        Thread left = null, right = null;
        Program.Start("left", () =>
        {
            lock (first)
            {
                Program.AwaitBlocked(() => Volatile.Read(ref right));
                Volatile.Write(ref left, Thread.CurrentThread);
                lock (second) { }
            }
        });
        Program.Start("right", () =>
        {
            lock (second)
            {
                Volatile.Write(ref right, Thread.CurrentThread);
                lock (first) { }
            }
        });
        Program.AwaitBlocked(() => Volatile.Read(ref left));
        var gate = new Lock();
        gate.Enter();
        Program.Start("modern", gate.Enter);
        var local = new Local();
        Console.WriteLine("ready");
        Console.ReadLine();
        GC.KeepAlive(local);
        GC.KeepAlive(NotAReference);
    }
}
